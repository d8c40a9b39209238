"""A volume as an Interfile image that STIR and XMedCon read."""

from pathlib import Path

from lowpet_data.formats.interfile.layout import ENTRIES, ROTATIONS
from lowpet_data.formats.interfile.reading import DURATION, INJECTION_TIME, START
from lowpet_data.formats.naming import written_data_file
from lowpet_data.formats.note import header_note
from lowpet_data.formats.position import first_voxel_mm, on_scanner_axes, written_position
from lowpet_data.formats.raw import write_blocks
from lowpet_data.interfile.injection import injection_keys
from lowpet_data.interfile.keys import Keys, write_keys
from lowpet_data.volume import PET, Volume

_CARRIED = ("originating system", "patient name", "patient ID", "patient dob", "patient sex",
            "study ID", "study date", "study time")  # fmt: skip


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    origin = volume.source_header(Keys)
    carried = {key: origin.text(key) for key in _CARRIED if origin and key in origin}
    voxels = written_data_file(stand_in)
    stored, order = on_scanner_axes(volume)
    offsets = write_blocks(stored, voxels)
    position, delay_s = written_position(volume), volume.injection.delay_s
    values: dict[str, object] = {
        "!INTERFILE": "",
        "!imaging modality": "PT" if volume.modality == PET else volume.modality,
        "!version of keys": "3.3",
        "!name of data file": voxels.name,
        "!GENERAL DATA": "",
        **carried,
        "patient orientation": ENTRIES[position[:2]],
        "patient rotation": ROTATIONS[position[2:]],
        "!GENERAL IMAGE DATA": "",
        "!type of data": "PET",
        "!total number of images": stored.data.shape[2] * volume.frame_count,
        "imagedata byte order": "LITTLEENDIAN",
        **injection_keys(volume.injection),
        INJECTION_TIME: None if delay_s is None else -float(delay_s),
        "decay corrected": "N" if volume.calibration.decay else "Y",
        "!PET STUDY (General)": "",
        "!PET data type": "Image",
        "process status": "Reconstructed",
        "!number format": "float",
        "!number of bytes per pixel": 4,
        **_axis_keys(stored),
        "number of time frames": volume.frame_count,
        **{f"data offset in bytes [{n}]": offset for n, offset in enumerate(offsets, 1)},
        **{f"{START} [{n}]": frame.start_s for n, frame in enumerate(volume.frames, 1)},
        **{f"{DURATION} [{n}]": frame.duration_s for n, frame in enumerate(volume.frames, 1)},
        **{f"; {key}": value for key, value in header_note(volume, order, "units").items()},
        "!END OF INTERFILE": "",
    }
    write_keys(stand_in, values)


def _axis_keys(volume: Volume) -> dict[str, object]:
    values: dict[str, object] = {"number of dimensions": 3}
    first_mm = first_voxel_mm(volume)
    for axis, label in enumerate("xyz"):
        values[f"matrix axis label [{axis + 1}]"] = label
        values[f"!matrix size [{axis + 1}]"] = volume.data.shape[axis]
        values[f"scaling factor (mm/pixel) [{axis + 1}]"] = volume.spacing_mm[axis]
        values[f"first pixel offset (mm) [{axis + 1}]"] = float(first_mm[axis])
    return values
