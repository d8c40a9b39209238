"""Telling a PET scan from the other images that a study keeps beside it, by name and voxels."""

import re
from pathlib import Path

import numpy as np

from lowpet_data.formats.catalog import DICOM, stem
from lowpet_data.volume import PET, SUV, Injection, Volume

DENOISED = "denoised by lowpet"
_LABEL_NAME = re.compile(
    r"(?i)mask|label|atlas|aparc|segmentation|(?<![a-z])([ad]?seg|[rv]ois?|lesions|organs)\b"
)
_BIDS_MR_NAME = re.compile(r"sub-.*_(T[12]w|T2starw|PDw|FLAIR|bold|dwi)")
# T1 and T2 count only as a whole name, since they also number a study's time points.
_MR_NAME = re.compile(
    r"(?i)^t[12]$|(?<![a-z])((mri?|anat(omy)?|dixon)[\W_\d]*$"
    r"|(t[12][\W_]?(w|tse|fse|(turbo)?rare)|mp2?rage|flair|f?spgr|vibe)(?![a-z]))"
)
_PET_WORD = re.compile(r"(?i)pet|suv|fdg|(?<![a-z])(pt|to|in|on|space)(?![a-z])")
_MOST_LABELS, _HIGHEST_PLAIN_LABEL = 4096, 255
# Of a count's neighbours, at most a third are equal to it, whatever the mean.
_FLAT_SHARE, _GRADED_SHARE = 0.45, 0.8


def is_denoised(volume: Volume) -> bool:
    return any(step.startswith(DENOISED) for step in volume.history)


def reason_to_skip(volume: Volume, path: Path) -> str:
    """What the image is, if it is not a PET scan that awaits denoising."""
    if is_denoised(volume):
        return "an earlier result of lowpet's"
    if volume.modality != PET:
        return f"{volume.modality}, not PET"
    if volume.source and volume.source.format == DICOM.name:
        return ""
    if volume.units in ("1/cm", "1/mm", "HU"):
        return f"an image in {volume.units}, not PET"
    if volume.looks_like_ct:
        return "CT, by its values near -1000"
    if _is_mr(volume, stem(path)):
        return "MR, by its name; to denoise it, name it alone"
    named = bool(_LABEL_NAME.search(stem(path).replace("_", " ")))
    has_unit = "Bq" in volume.units or "Ci" in volume.units or SUV in volume.units
    frames = map(volume.frame, range(volume.frame_count))
    if all(_is_labels(frame, named=named, has_unit=has_unit) for frame in frames) and (
        named or volume.data.any()
    ):
        return "a mask or label map, by its values; to denoise it, name it alone"
    return ""


def _is_mr(volume: Volume, name: str) -> bool:
    """A PET that is registered to an MR is often named after it, but has fractional values."""
    if volume.units or volume.injection != Injection() or _PET_WORD.search(name):
        return False
    if _BIDS_MR_NAME.fullmatch(name):
        return True
    values = volume.frame(0)
    return bool(_MR_NAME.search(name)) and np.array_equal(values, np.rint(values))


def _is_labels(image: np.ndarray, *, named: bool, has_unit: bool) -> bool:
    """PET can be whole numbers too, but is then noisy, or climbs a step at a time."""
    values = image[(image != 0) & ~np.isnan(image)]
    if not values.size:
        return True
    if values.min() < 0 or not np.array_equal(values, np.rint(values)):
        return False
    levels = np.unique(values)
    has_background = values.size < image.size
    if levels.size == 1 and (named or (has_background and levels[0] in (1, _HIGHEST_PLAIN_LABEL))):
        return True
    if has_unit and not named:
        return False
    flat, graded = _neighbours(image)
    if named:
        return flat > _FLAT_SHARE or levels.size < 16
    # A phantom's few concentrations are larger than labels, and an atlas's large labels are many.
    plausible = levels[-1] <= _HIGHEST_PLAIN_LABEL or 16 <= levels.size <= _MOST_LABELS
    is_smooth = levels.size > 3 and graded > _GRADED_SHARE
    return bool(has_background and plausible and flat > _FLAT_SHARE and not is_smooth)


def _neighbours(image: np.ndarray) -> tuple[float, float]:
    """The share of the object's voxels that equal the next one, and of its steps that are 1."""
    inside = equal = steps = unit_steps = 0
    for axis in range(3):
        along = np.moveaxis(image, axis, 0)
        filled, change = along[:-1] > 0, np.abs(along[1:] - along[:-1])
        inside += int(np.count_nonzero(filled))
        equal += int(np.count_nonzero(filled & (change == 0)))
        steps += int(np.count_nonzero(change > 0))
        unit_steps += int(np.count_nonzero(change == 1))
    return equal / max(inside, 1), unit_steps / max(steps, 1)
