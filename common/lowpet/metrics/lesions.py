"""What denoising does to lesions: bias in uptake, lesions lost, and lesions invented."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from lowpet_data.body import body_mask, root_weighted_level
from lowpet_data.boxes import Box, bounding_box, grown
from lowpet_data.errors import InputError

MAX_LESIONS = 1000
VISIBLE_RISE = 0.2
HOT_SPOT_RISE = 0.4
SPOT_VOXELS, SURROUNDINGS_VOXELS = 3, 9
# SUVpeak's 1 mL sphere is wider than a mouse's tumour, so bodies smaller than a head get 10 uL.
HUMAN_PEAK_ML, ANIMAL_PEAK_ML, SMALLEST_HUMAN_ML = 1.0, 0.01, 700.0
# A crop around a patient's tumour is small too, but no animal scanner has voxels of this size.
CLINICAL_VOXEL_ML = 0.004
ISOCONTOUR = 0.41


@dataclass(frozen=True)
class LesionFigures:
    """One lesion in one image. A bias is image / reference - 1, so it is the same in any unit.

    `diameter_mm` is that of a sphere of the lesion's volume. A lesion is `visible` if, in the
    reference, its mean rises 20% above the median of the tissue 3 to 4 voxels around it. It is
    `lost` if it is visible and the image keeps less than half of that rise.
    """

    label: int
    diameter_mm: float
    mean_bias: float
    max_bias: float
    peak_bias: float
    visible: bool
    lost: bool


@dataclass(frozen=True)
class LesionUptake:
    """One lesion in one image, in that image's unit.

    `peak` is the mean of the hottest sphere that is centred in the label. `volume_41_ml` is the
    part of the label at or above 41% of `max`.
    """

    label: int
    mean: float
    peak: float
    max: float
    volume_41_ml: float


@dataclass(frozen=True)
class _Lesion:
    label: int
    box: Box
    inside: np.ndarray
    around: np.ndarray


class LesionReader:
    """Reads any number of images against one reference, which may itself be noisy.

    `labels` numbers the lesions from 1; if it holds one value only, each connected part is a
    lesion. `mask` is where to look for invented ones, by default the reference's body.
    """

    def __init__(
        self,
        reference: np.ndarray,
        spacing_mm: tuple[float, float, float],
        *,
        labels: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> None:
        body = body_mask(reference) if mask is None else mask.astype(bool, copy=False)
        labels, numbers = numbered_labels(np.zeros(body.shape, bool) if labels is None else labels)
        self._voxel_ml = math.prod(spacing_mm) / 1000
        level = root_weighted_level(reference[body])
        # Lesions and their surroundings count even where the mask leaves part of the body out.
        tissue = body | (reference > 0.2 * level)
        is_human = np.count_nonzero(tissue) * self._voxel_ml >= SMALLEST_HUMAN_ML
        is_human |= self._voxel_ml > CLINICAL_VOXEL_ML
        self.peak_ml = HUMAN_PEAK_ML if is_human else ANIMAL_PEAK_ML
        self._sphere = _sphere(self.peak_ml, spacing_mm)
        self._regions = _regions(labels, numbers, tissue, max(4, max(self._sphere.shape) // 2))
        self._uptakes = [self._uptake(reference, region) for region in self._regions]

        self._box = bounding_box(body, SPOT_VOXELS // 2)
        self._body = body[self._box]
        self._body_share = scipy.ndimage.uniform_filter(np.float32(self._body), SURROUNDINGS_VOXELS)
        self._lesion_free = self._body & (labels[self._box] == 0)
        spot, surroundings = self._spot_and_surroundings(reference)
        self._reference_rise = spot - surroundings
        self._least_rise = HOT_SPOT_RISE * np.maximum(surroundings, level)

    def measure(self, image: np.ndarray) -> list[LesionFigures]:
        """The figures of each labelled lesion that holds activity in the reference."""
        figures = []
        for region, truth in zip(self._regions, self._uptakes, strict=True):
            true_mean, _, _, true_background = truth
            if truth[:3].min() <= 0:
                continue
            uptake = self._uptake(image, region)
            true_rise = true_mean - true_background
            visible = bool(true_rise > VISIBLE_RISE * true_background)
            lost = visible and bool(uptake[0] - uptake[3] < true_rise / 2)
            diameter_mm = _diameter_mm(np.count_nonzero(region.inside) * self._voxel_ml)
            mean, maximum, peak = (uptake[:3] / truth[:3] - 1).tolist()
            figures.append(
                LesionFigures(region.label, diameter_mm, mean, maximum, peak, visible, lost)
            )
        return figures

    def uptakes(self, image: np.ndarray) -> list[LesionUptake]:
        """Of every labelled lesion."""
        uptakes = []
        for region in self._regions:
            mean, maximum, peak, _ = self._uptake(image, region).tolist()
            values = image[region.box][region.inside]
            hot = np.count_nonzero((values > 0) & (values >= ISOCONTOUR * maximum))
            uptakes.append(LesionUptake(region.label, mean, peak, maximum, hot * self._voxel_ml))
        return uptakes

    def invented(self, image: np.ndarray) -> int:
        """How many hot spots `image` shows, outside the lesions, that the reference does not.

        A hot spot is a local maximum of the 3 x 3 x 3 mean that rises above the body's 9 x 9 x 9
        mean by 40% of the reference's level there, or of typical tissue in colder places. It is
        invented if the reference rises by less than half as much. The gap between the two
        thresholds keeps the reference's own noise from deciding.
        """
        spot, surroundings = self._spot_and_surroundings(image)
        rise = spot - surroundings
        false = self._lesion_free & (rise >= self._least_rise) & (self._reference_rise < rise / 2)
        if not false.any():
            return 0
        summits = false & (spot == scipy.ndimage.maximum_filter(spot, SPOT_VOXELS))
        return int(scipy.ndimage.label(summits, np.ones((3, 3, 3)))[1])

    def _spot_and_surroundings(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cropped = image[self._box].astype(np.float32)
        in_body = scipy.ndimage.uniform_filter(cropped * self._body, SURROUNDINGS_VOXELS)
        surroundings = in_body / np.maximum(self._body_share, 1e-6)
        return scipy.ndimage.uniform_filter(cropped, SPOT_VOXELS), surroundings

    def _uptake(self, image: np.ndarray, region: _Lesion) -> np.ndarray:
        """Mean, maximum, peak (the hottest sphere centred in the lesion) and background."""
        values = image[region.box].astype(np.float64)
        peak = scipy.ndimage.correlate(values, self._sphere, mode="nearest")[region.inside].max()
        background = np.median(values[region.around]) if region.around.any() else 0
        lesion = values[region.inside]
        return np.array([lesion.mean(), lesion.max(), peak, background])


def numbered_labels(labels: np.ndarray, *, parts: bool = True) -> tuple[np.ndarray, list[int]]:
    """The lesions counted from 1 with no gaps, and the label that each goes by.

    With `parts`, an image that holds one value only has a lesion in each connected part.
    """
    present = labels > 0
    numbers, order = np.unique(np.maximum(np.rint(labels[present]), 1), return_inverse=True)
    counted = np.zeros_like(labels, np.int32)
    counted[present] = order + 1
    if parts and len(numbers) == 1:
        counted, count = scipy.ndimage.label(present, np.ones((3, 3, 3)))
        numbers = np.arange(1, count + 1)
    if len(numbers) > MAX_LESIONS:
        raise InputError(
            f"the lesion labels hold {len(numbers):,} lesions, over the limit of {MAX_LESIONS:,}: "
            "give an image that is 0 outside the lesions and a whole number in each"
        )
    return counted, list(map(int, numbers))


def _regions(
    labels: np.ndarray, numbers: list[int], body: np.ndarray, margin: int
) -> list[_Lesion]:
    regions = []
    for index, tight in enumerate(scipy.ndimage.find_objects(labels)):
        box = grown(tight, margin, labels.shape)
        inside = labels[box] == index + 1
        distance = scipy.ndimage.distance_transform_edt(~inside)
        around = (distance > 2) & (distance <= 4) & body[box] & (labels[box] == 0)
        regions.append(_Lesion(numbers[index], box, inside, around))
    return regions


def _diameter_mm(volume_ml: float) -> float:
    return 10 * (6 * volume_ml / math.pi) ** (1 / 3)


def _sphere(volume_ml: float, spacing_mm: tuple[float, float, float]) -> np.ndarray:
    """Equal weights on the voxels whose centres lie in a sphere."""
    radius_mm = _diameter_mm(volume_ml) / 2
    offsets = [np.arange(-(radius_mm // step), radius_mm // step + 1) * step for step in spacing_mm]
    x, y, z = np.meshgrid(*offsets, indexing="ij", sparse=True)
    inside = x**2 + y**2 + z**2 <= radius_mm**2
    return inside / inside.sum()
