"""The one reader and the one writer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import DICOM, DICOM_FILE_PREFIX, Format
from lowpet_data.formats.finding import locate
from lowpet_data.formats.naming import ENDINGS_HELP, format_for, header_path, require_writable
from lowpet_data.outputs import staged
from lowpet_data.volume import Volume

_SMALLEST_MM, _LARGEST_MM = 1e-6, 1e7
# Wide enough for dates that an anonymiser has moved.
_MOST_SECONDS, _MOST_BQ, _MOST_KG = 1e10, 1e15, 1e6


def read_volume(path: Path | str) -> Volume:
    """Read any image as float32 in the file's own units. A DICOM file stands for its series."""
    kind, scan = locate(Path(path))
    try:
        with np.errstate(all="ignore"):
            volume = kind.module.read(scan)
            _check_geometry(volume.affine)
            _check_exam(volume)
    except InputError as error:
        named = str(error).startswith(str(scan))
        raise InputError(str(error) if named else f"{scan}: {error}") from None
    except EOFError:
        raise InputError(f"{scan} is cut off: it has fewer voxels than its header says") from None
    except MemoryError:
        raise InputError(f"{scan} does not fit in this machine's memory") from None
    except Exception as error:
        # On damaged bytes, nibabel and pydicom raise exceptions of a dozen unrelated kinds.
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{scan} is not a sound {kind.name} image: {cause}") from error
    return volume


def write_volume(volume: Volume, path: Path | str, *, overwrite: bool = False) -> Path:
    """Write in the format of `path`'s ending, and return the path to read it from.

    A volume that was read from DICOM needs no ending: `path` is then the series' folder.
    """
    with staged_volume(volume, Path(path), overwrite=overwrite) as written:
        return written


@contextmanager
def staged_volume(volume: Volume, path: Path, *, overwrite: bool) -> Iterator[Path]:
    """As `write_volume`, but the image appears only once the block has succeeded."""
    path = header_path(path)
    kind = _written_format(volume, path)
    require_writable(path, overwrite=overwrite)
    with staged(path, overwrite=overwrite, stale=[f"{DICOM_FILE_PREFIX}*.dcm"]) as stand_in:
        kind.module.write(volume, stand_in, path)
        yield path


def written_units(volume: Volume, path: Path) -> str:
    """Those that the image has once it is written to `path`. DICOM has words for only a few."""
    is_dicom = _written_format(volume, path) is DICOM
    return DICOM.module.written_units(volume) if is_dicom else volume.units


def _written_format(volume: Volume, path: Path) -> Format:
    if kind := format_for(path):
        return kind
    if volume.source and volume.source.format == DICOM.name:
        return DICOM
    raise InputError(f"{path} has no image format's ending: {ENDINGS_HELP}")


def _check_geometry(affine: np.ndarray) -> None:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    independent = abs(np.linalg.det(affine[:3, :3] / spacing)) > 1e-3
    if not (independent and spacing.min() > _SMALLEST_MM and np.abs(affine).max() < _LARGEST_MM):
        raise InputError("its header gives no usable voxel size or orientation")


def _check_exam(volume: Volume) -> None:
    injection = volume.injection
    frame_times = [time for frame in volume.frames for time in (frame.start_s, frame.duration_s)]
    quantities: dict[str, tuple[Sequence[float | None], float]] = {
        "an injected activity of {:g} Bq": ([injection.activity_bq], _MOST_BQ),
        "a weight of {:g} kg": ([injection.weight_kg], _MOST_KG),
        "a half-life of {:g} s": ([injection.half_life_s], _MOST_SECONDS),
        "{:g} s from injection to scan": ([injection.delay_s], _MOST_SECONDS),
        "a frame time of {:g} s": (frame_times, _MOST_SECONDS),
    }
    for words, (values, limit) in quantities.items():
        for value in filter(None, values):
            if not abs(value) < limit:
                raise InputError(f"its header gives {words.format(value)}: correct that")
