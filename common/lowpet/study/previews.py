"""What the report shows of one subject: three slices of each image, and a joint histogram."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy import ndimage

from lowpet_data.body import body_mask, root_weighted_level
from lowpet_data.boxes import bounding_box
from lowpet_data.orientation import canonical_spacing_mm, to_canonical
from lowpet_data.volume import Volume

HISTOGRAM_BINS = 96


@dataclass(frozen=True, eq=False)
class Preview:
    """Three slices, each with its top row first and the subject's right, or front, on the left.

    `size_mm` is along right-left, front-back and head-foot. `histogram` counts body voxels by
    [full dose, image], from 0 to `histogram_top`; the regression takes in every body voxel.
    """

    coronal: np.ndarray
    sagittal: np.ndarray
    transverse: np.ndarray
    size_mm: np.ndarray
    units: str
    display_top: float
    histogram: np.ndarray
    histogram_top: float
    slope: float
    intercept: float
    r_squared: float

    def save(self, folder: Path) -> str:
        """Add a file to `folder`, and return its name."""
        name = f"preview_{len(list(folder.iterdir()))}.npz"
        np.savez(folder / name, **vars(self))
        return name

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            return cls(**{name: array[()] for name, array in saved.items()})


class Previewer:
    """Cuts through the middle of the body or, coronally and transversely, its largest lesion."""

    def __init__(self, full: Volume, mask: np.ndarray, lesions: np.ndarray | None) -> None:
        self._mask, self._full = mask, full.data[mask].astype(np.float64)
        self._affine = full.affine
        self._box = bounding_box(self._upright(mask | body_mask(full.data)), margin=2)
        body = self._upright(mask)[self._box]
        target = body
        if lesions is not None:
            parts, count = ndimage.label(body & (self._upright(lesions)[self._box] > 0))
            target = parts == np.bincount(parts[parts > 0]).argmax() if count else body
        middle, focus = ndimage.center_of_mass(body), ndimage.center_of_mass(target)
        self._centre = np.rint([middle[0], *focus[1:]]).astype(int)
        self._size_mm, self._units = canonical_spacing_mm(full.affine) * body.shape, full.units
        # A bladder can be a hundred times as hot as the tissue whose noise the pictures must show.
        hottest, level = (
            1.25 * float(np.percentile(self._full, 99.9)),
            root_weighted_level(self._full),
        )
        self._display_top, self._histogram_top = min(hottest, 5 * level), min(hottest, 12 * level)

    def preview(self, image: np.ndarray) -> Preview:
        volume = self._upright(image)[self._box]
        x, y, z = self._centre
        cuts = volume[:, y, :], volume[x, :, :], volume[:, :, z]
        coronal, sagittal, transverse = (cut.T[::-1, ::-1].astype(np.float32) for cut in cuts)
        values = image[self._mask].astype(np.float64)
        limits = [(0, self._histogram_top)] * 2
        histogram = np.histogram2d(self._full, values, HISTOGRAM_BINS, limits)[0]
        (variance, covariance), (_, own_variance) = np.cov(self._full, values)
        with np.errstate(divide="ignore", invalid="ignore"):
            slope, r_squared = covariance / variance, covariance**2 / (variance * own_variance)
        return Preview(
            coronal=coronal,
            sagittal=sagittal,
            transverse=transverse,
            size_mm=self._size_mm,
            units=self._units,
            display_top=self._display_top,
            histogram=histogram.astype(np.int32),
            histogram_top=self._histogram_top,
            slope=slope,
            intercept=values.mean() - slope * self._full.mean(),
            r_squared=r_squared,
        )

    def _upright(self, image: np.ndarray) -> np.ndarray:
        return to_canonical(image, self._affine)
