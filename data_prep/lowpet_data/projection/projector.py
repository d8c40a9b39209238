"""Line integrals through an image, and their exact adjoint."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from lowpet_data.parallel.threads import in_threads
from lowpet_data.projection.grid import Grid
from lowpet_data.projection.matrices import Stations, axial_matrix, transaxial_matrices
from lowpet_data.projection.vectors import STRIP, aligned_zeros, padded
from lowpet_data.projection.views import back_view, forward_view
from lowpet_data.scanners import Scanner


class Projector:
    """Between images on `grid` and the sinogram of a bed whose centre is at z = `position_mm`.

    A bin holds the image's line integral (value x mm), averaged over the bin's ring pairs. Voxels
    outside the scanner's field of view count for nothing. Everything is float32.
    """

    def __init__(self, scanner: Scanner, grid: Grid, position_mm: float = 0.0) -> None:
        self.scanner, self.grid = scanner, grid
        z, slice_mm = grid.axes_mm[2] - position_mm, grid.voxel_mm[2]
        margin = (slice_mm + max(slice_mm, scanner.ring_pitch_mm / 2)) / 2 - 1e-6
        reach = scanner.ring_z_mm.min() - margin, scanner.ring_z_mm.max() + margin
        low, high = np.searchsorted(z, reach).tolist()
        self._slab, self._slices = slice(low, high), high - low
        self._depth = padded(max(self._slices, 1))
        self._stations = Stations.across(scanner, grid)
        first_z_mm = z[0] + low * slice_mm
        axial = axial_matrix(scanner, self._stations, first_z_mm, slice_mm, high - low, self._depth)
        self._axial, self._axial_transposed = _rows(axial), _rows(axial.T.tocsr())
        # One slice, so that all beds and images of any length share the cached matrices.
        one_slice = replace(grid, shape=(*grid.shape[:2], 1), centre_z_mm=0.0)
        self._transaxial = transaxial_matrices(scanner, one_slice)
        chords = np.diff(scanner.crystal_xy_mm[scanner.line_crystals], axis=0)[0]
        self._inverse_chords2 = (1 / np.sum(chords**2, axis=-1)).astype(np.float32)
        climbs = np.ptp(scanner.ring_z_mm[scanner.ring_pairs], axis=0)
        self._climbs2 = (scanner.plane_mean @ climbs**2).astype(np.float32)

    @property
    def seen(self) -> np.ndarray:
        """The voxels in this bed's field of view."""
        seen = np.zeros(self.grid.shape, bool)
        seen[self.grid.within(self.scanner.field_of_view_mm), self._slab] = True
        return seen

    def forward(self, image: np.ndarray) -> np.ndarray:
        columns = self._columns(image)
        sinogram = np.empty(self.scanner.sinogram_shape, np.float32)

        def project(views: np.ndarray) -> None:
            scratch = self._scratch()
            for view in views:
                self._forward_view(view, columns, scratch, sinogram[view])

        in_threads(project, np.arange(self.scanner.views))
        return sinogram

    def back(self, sinogram: np.ndarray, views: np.ndarray | None = None) -> np.ndarray:
        """The adjoint of `forward`, from all views or from some."""
        if sinogram.shape != self.scanner.sinogram_shape:
            raise ValueError(f"expected {self.scanner.sinogram_shape}, found {sinogram.shape}")
        return self._back(
            np.arange(self.scanner.views) if views is None else views,
            lambda view, _: np.ascontiguousarray(sinogram[view], np.float32),
        )

    def forward_back(
        self, image: np.ndarray, views: np.ndarray, change: Callable[[int, np.ndarray], None]
    ) -> np.ndarray:
        """Project each view, let `change(view, bins)` alter it in place, and project it back.

        No sinogram is ever stored, and each view stays in the processor's cache throughout.
        """
        columns = self._columns(image)

        def changed(view: int, scratch: np.ndarray) -> np.ndarray:
            bins = np.empty(self.scanner.sinogram_shape[1:], np.float32)
            self._forward_view(view, columns, scratch, bins)
            change(view, bins)
            return bins

        return self._back(views, changed)

    def _back(
        self, views: np.ndarray, bins_of: Callable[[int, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        x, y, _ = self.grid.shape

        def project(share: np.ndarray) -> np.ndarray:
            columns, scratch = aligned_zeros(x * y, self._depth), self._scratch()
            for view in share:
                back_view(
                    bins_of(view, scratch), self._climbs2, self._inverse_chords2[view],
                    self._axial_transposed, self._transaxial[view], scratch, columns,
                )  # fmt: skip
            return columns

        total, *others = in_threads(project, views)
        for columns in others:
            total += columns
        image = np.zeros(self.grid.shape, np.float32)
        image[..., self._slab] = total.reshape(x, y, -1)[..., : self._slices]
        return image

    def _forward_view(
        self, view: int, columns: np.ndarray, scratch: np.ndarray, bins: np.ndarray
    ) -> None:
        forward_view(
            columns, self._transaxial[view], self._axial, self._climbs2,
            self._inverse_chords2[view], scratch, bins,
        )  # fmt: skip

    def _columns(self, image: np.ndarray) -> np.ndarray:
        """This bed's slices, as one padded row for each (x, y)."""
        if image.shape != self.grid.shape:
            raise ValueError(f"expected an image of {self.grid.shape}, found {image.shape}")
        columns = aligned_zeros(*image.shape[:2], self._depth)
        columns[..., : self._slices] = image[..., self._slab]
        return columns.reshape(-1, self._depth)

    def _scratch(self) -> np.ndarray:
        """One thread's room for a strip of lines: at a station, at all stations, and as planes."""
        rows = (1 + self._stations.count) * self._depth + self.scanner.planes
        return aligned_zeros(rows * STRIP)


def _rows(matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
    return (
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.uint32),
        matrix.data.astype(np.float32),
    )
