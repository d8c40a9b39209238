"""ECAT 7 files, built from nibabel's description of their headers."""

import numpy as np
import pytest
from nibabel import ecat

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.volume import Frame, Gate

STORED = np.arange(24).reshape(4, 3, 2).T
FIRST_PLANE, GATE, BED = 1 << 16, 1 << 24, 1 << 12


def ecat_file(folder, numbers=(1,), *, calibrated=1, factor=1.0, frames=1, deleted=()):
    """Matrix n starts at minute n, and has a scale factor of n + 1."""
    main = ecat.EcatHeader(endianness=">")
    main["magic_number"], main["file_type"], main["num_frames"] = b"MATRIX72v", 7, frames
    main["calibration_unitS"], main["ecat_calibration_factor"] = calibrated, factor
    main["data_units"] = b"Bq/cc"
    directory, blocks = np.zeros((32, 4), ">i4"), b""
    directory[0] = 31 - len(numbers), 2, 0, len(numbers)
    for n, number in enumerate(numbers):
        directory[n + 1] = FIRST_PLANE + number, 3 + 2 * n, 4 + 2 * n, -1 if n in deleted else 1
        part = np.zeros((), ecat.subhdr_dtype.newbyteorder(">"))
        part["data_type"], part["scale_factor"], part["r_wave_offset"] = 6, n + 1, 100 * n
        part["frame_start_time"], part["frame_duration"] = 60_000 * n, 60_000
        for axis, side in zip("xyz", STORED.shape, strict=True):
            part[f"{axis}_dimension"], part[f"{axis}_pixel_size"] = side, 0.2
        for content in (part, STORED.T.astype(">i2")):
            blocks += content.tobytes().ljust(512, b"\0")
    (folder / "scan.v").write_bytes(
        main.binaryblock.ljust(512, b"\0") + directory.tobytes() + blocks
    )
    return folder / "scan.v"


@pytest.mark.parametrize(
    ("calibrated", "factor", "applied", "units"),
    [(1, 2.5e7, 2.5e7, "Bq/mL"), (0, 2.5e7, 1, ""), (1, 0, 1, ""), (0, 1, 1, "Bq/mL")],
)
def test_the_calibration_factor_counts_in_a_calibrated_file(
    tmp_path, calibrated, factor, applied, units
):
    volume = read_volume(ecat_file(tmp_path, calibrated=calibrated, factor=factor))
    np.testing.assert_allclose(volume.data, STORED * applied, rtol=1e-6)
    assert volume.units == units


def test_the_frames_that_are_left_are_read_with_a_warning(tmp_path, caplog):
    volume = read_volume(ecat_file(tmp_path, (2, 3, 4), frames=4, deleted=[1]))
    np.testing.assert_array_equal(volume.data, np.stack([STORED, 3 * STORED], -1))
    assert volume.frames == (Frame(0, 60), Frame(120, 60))
    assert "2 of its 4 frames" in caplog.text


def test_gates_are_gates_and_beds_are_not_frames(tmp_path):
    assert read_volume(ecat_file(tmp_path, (1, 1 + GATE))).gates == (Gate(0), Gate(100))
    with pytest.raises(InputError, match="bed positions"):
        read_volume(ecat_file(tmp_path, (1, 1 + BED)))
