"""ECAT 7 volumes, read through nibabel's header classes.

nibabel's own image class calibrates every file, whatever its header says, and guesses at flips.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel import ecat

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import ECAT
from lowpet_data.formats.position import centred_mm, scanner_affine
from lowpet_data.formats.raw import MAX_SIDE, Block, open_binary, read_blocks
from lowpet_data.interfile.micropet_exam import CTI_POSITIONS
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.suv import not_decay_corrected
from lowpet_data.units import unit_name
from lowpet_data.volume import Frame, Gate, Injection, Source, Volume

_VOLUME_FILE_TYPES = (2, 6, 7, 10)
_DTYPES = {1: "u1", 2: "<i2", 3: "<i4", 5: ">f4", 6: ">i2", 7: ">i4"}
_DECAY_CORRECTED = 1 << 9
_LONGEST_FRAME_MS = 2**31
# The field is in Bq, but some sites enter mCi or MBq, which cannot be told apart.
_SMALLEST_DOSE_BQ = 1e4
_CALIBRATED = 1
_DELETED = (-1, 3)
# A matrix's number holds its frame, bed and gate.
_BED_BITS, _GATE_BITS = 0xF << 12, 0x3F << 24
log = logging.getLogger(__name__)


def read(path: Path) -> Volume:
    with open_binary(path) as file:
        main = ecat.EcatHeader.from_fileobj(file)
        if main["file_type"] not in _VOLUME_FILE_TYPES:
            raise InputError("it is an ECAT sinogram or correction file, not an image")
        matrices = _directory(file, main.endianness)
        parts = ecat.read_subheaders(file, matrices, main.endianness)
    if len(parts) < main["num_frames"]:
        log.warning("%s lists %d of its %d frames", path, len(parts), main["num_frames"])
    if np.ptp(matrices[:, 0] & _BED_BITS):
        raise InputError("its matrices are bed positions: stitch them in the scanner's software")
    layouts = {
        tuple(int(part[key]) for key in ("x_dimension", "y_dimension", "z_dimension", "data_type"))
        for part in parts
    }
    if len(layouts) != 1 or parts[0]["data_type"].item() not in _DTYPES:
        raise InputError("its frames differ in size or type, or are in VAX floating point")
    *shape, data_type = layouts.pop()
    stated = float(main["ecat_calibration_factor"])
    factor = stated if main["calibration_unitS"] == _CALIBRATED and stated > 0 else 1.0
    blocks = [
        Block(int(matrix[1]) * ecat.BLOCK_SIZE, float(part["scale_factor"]) * factor)
        for matrix, part in zip(matrices, parts, strict=True)
    ]
    spacing_mm = [10 * float(parts[0][f"{axis}_pixel_size"]) for axis in "xyz"]
    offset_mm = [10 * float(parts[0][f"{axis}_offset"]) for axis in "xyz"]
    position = dict(enumerate(CTI_POSITIONS)).get(int(main["patient_orientation"]), "")
    volume = Volume(
        read_blocks(path, shape, np.dtype(_DTYPES[data_type]), blocks),
        scanner_affine(position, spacing_mm, centred_mm(shape, spacing_mm) + offset_mm),
        units=unit_name(_text(main, "data_units")),
        injection=_injection(main),
        source=Source(ECAT.name, path, position=position),
    )
    if factor != stated and volume.units.endswith("/mL"):
        volume = volume.doubting(
            "units",
            f"it is not calibrated (calibration_units {main['calibration_unitS']}, "
            f"ecat_calibration_factor {stated:g})",
        )
    if np.ptp(matrices[:, 0] & _GATE_BITS):
        gates = (Gate(float(p["r_wave_offset"]), float(p["gate_duration"])) for p in parts)
        volume = replace(volume, gates=tuple(gates))
    if all(0 < part["frame_duration"] < _LONGEST_FRAME_MS for part in parts):
        times = [(part["frame_start_time"] / 1000, part["frame_duration"] / 1000) for part in parts]
        volume = replace(volume, frames=tuple(Frame(*map(float, time)) for time in times))
    corrected = (
        parts[0]["corrections_applied"] & _DECAY_CORRECTED or parts[0]["decay_corr_fctr"] > 1
    )
    return volume if corrected else not_decay_corrected(volume)


def _directory(file: IO[bytes], endianness: str) -> np.ndarray:
    """The rows (matrix number, header block, ...) in frame order. nibabel's reader can loop."""
    rows, block = [], 2
    for _ in range(MAX_SIDE // 31):
        file.seek((block - 1) * ecat.BLOCK_SIZE)
        entries = np.frombuffer(file.read(ecat.BLOCK_SIZE), f"{endianness}i4").reshape(32, 4)
        _, block, _, used = entries[0].tolist()
        listed = entries[1 : used + 1].tolist()
        rows += [row for row in listed if row[0] > 0 and row[1] > 0 and row[3] not in _DELETED]
        if block <= 2:
            if not rows:
                raise InputError("its directory lists no frame")
            return np.array(sorted(rows))
    raise InputError("its directory of frames does not end")


def _injection(main: Any) -> Injection:
    isotope = isotope_name(_text(main, "isotope_name"))
    scanned, injected = int(main["scan_start_time"]), int(main["dose_start_time"])
    return Injection(
        activity_bq=float(main["dosage"]) if main["dosage"] >= _SMALLEST_DOSE_BQ else None,
        half_life_s=max(float(main["isotope_halflife"]), 0) or HALF_LIVES_S.get(isotope),
        delay_s=scanned - injected if scanned and injected else None,
        weight_kg=float(main["patient_weight"]) or None,
        isotope=isotope,
        tracer=_text(main, "radiopharmaceutical"),
    )


def _text(main: Any, key: str) -> str:
    text = main[key].item().partition(b"\0")[0].decode("latin-1").strip()
    return "" if text.lower() == "unknown" else str(text)
