"""Line integrals through an image, and their exact adjoint."""

from collections.abc import Callable, Iterator

import numpy as np
from numba import njit

from lowpet_data.parallel.threads import in_threads
from lowpet_data.projection.grid import Grid
from lowpet_data.projection.matrices import Stations, axial_factor
from lowpet_data.projection.vectors import padded
from lowpet_data.projection.views import back_views, forward_views, lengthen, scratch_shape
from lowpet_data.projection.workspace import workspace_for
from lowpet_data.scanners import ByView, Scanner

VIEWS_AT_ONCE = 4

# Takes a view's number, and alters its [plane, radial] bins in place. They have spare columns.
Change = Callable[[int, np.ndarray], None]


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
        self._low, self._slices = low, high - low
        self._depth = padded(max(self._slices, 1))
        stations, first_z_mm = Stations.across(scanner, grid), z[0] + low * slice_mm
        self._axial = axial_factor(scanner, stations, first_z_mm, slice_mm, high - low, self._depth)
        self._workspace = workspace_for(scanner, grid)
        chords = np.diff(scanner.crystal_xy_mm[scanner.line_crystals], axis=0)[0]
        self._inverse_chords2 = (1 / np.sum(chords**2, axis=-1)).astype(np.float32)
        climbs = np.ptp(scanner.ring_z_mm[scanner.ring_pairs], axis=0)
        self._climbs2 = (scanner.plane_mean @ climbs**2).astype(np.float32)

    @property
    def seen(self) -> np.ndarray:
        """The voxels in this bed's field of view."""
        seen = np.zeros(self.grid.shape, bool)
        slab = slice(self._low, self._low + self._slices)
        seen[self.grid.within(self.scanner.field_of_view_mm), slab] = True
        return seen

    def slopes(self, view: int) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `obliquity`: one for each plane, and one for each line of the view."""
        return self._climbs2, self._inverse_chords2[view]

    def forward(self, image: np.ndarray) -> np.ndarray:
        columns, factors = self._columns(image), (self._workspace.transaxial, self._axial)
        sinogram = np.empty(self.scanner.sinogram_shape, np.float32)

        def project(views: np.ndarray) -> None:
            for some, scratch, bins in self._turns(views):
                forward_views(columns, *factors, some, scratch, bins)
                for view, flat in zip(some, bins, strict=True):
                    lengthen(flat, *self.slopes(view), sinogram[view])

        in_threads(project, np.arange(self.scanner.views))
        self._workspace.give_back("image", columns)
        return sinogram

    def back(self, sinogram: np.ndarray) -> np.ndarray:
        """The adjoint of `forward`."""
        _require_shape(sinogram, self.scanner.sinogram_shape)
        image = np.zeros(self.grid.shape, np.float32)
        self.add_back(sinogram.__getitem__, np.arange(self.scanner.views), image)
        return image

    def add_back(self, sinogram: ByView, views: np.ndarray, out: np.ndarray) -> None:
        """Add the back projection of some views to `out`."""
        shape = self.scanner.sinogram_shape[1:]

        def fill(view: int, bins: np.ndarray) -> None:
            given = np.ascontiguousarray(sinogram(view), np.float32)
            _require_shape(given, shape)
            lengthen(given, *self.slopes(view), bins)

        self._add_changed(None, views, fill, out)

    def add_forward_back(
        self, image: np.ndarray, views: np.ndarray, change: Change, out: np.ndarray
    ) -> None:
        """Project each view, let `change` alter it, and add its back projection to `out`.

        No sinogram is ever stored. The `obliquity` is left to `change` in both directions, which
        saves two passes over the bins.
        """
        columns = self._columns(image)
        self._add_changed(columns, views, change, out)
        self._workspace.give_back("image", columns)

    def _add_changed(
        self, columns: np.ndarray | None, views: np.ndarray, change: Change, out: np.ndarray
    ) -> None:
        _require_shape(out, self.grid.shape)
        factors, (x, y, _) = (self._workspace.transaxial, self._axial), out.shape

        def project(share: np.ndarray) -> np.ndarray:
            sums = self._workspace.take("zeros", x * y, self._depth)
            for some, scratch, bins in self._turns(share):
                if columns is not None:
                    forward_views(columns, *factors, some, scratch, bins)
                for view, flat in zip(some, bins, strict=True):
                    change(view, flat)
                back_views(sums, *factors, some, scratch, bins)
            return sums

        parts = in_threads(project, views)

        def add(xs: np.ndarray) -> None:
            for sums in parts:
                _move_columns(sums, xs, self._low, self._slices, out)

        in_threads(add, np.arange(x))
        self._workspace.give_back("zeros", *parts)

    def _turns(self, views: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """A few views at a time, with one thread's scratch and with zeros for their bins."""
        _, planes, lines = self.scanner.sinogram_shape
        scratch = self._workspace.take("scratch", *scratch_shape(self._axial, lines, self._depth))
        room = self._workspace.take("scratch", VIEWS_AT_ONCE, planes, padded(lines))
        for first in range(0, len(views), VIEWS_AT_ONCE):
            some = views[first : first + VIEWS_AT_ONCE]
            bins = room[: len(some)]
            bins.fill(0)
            yield some, scratch, bins
        self._workspace.give_back("scratch", scratch, room)

    def _columns(self, image: np.ndarray) -> np.ndarray:
        """This bed's slices, as one padded row for each (x, y)."""
        _require_shape(image, self.grid.shape)
        source, (x, y, _) = np.ascontiguousarray(image, np.float32), image.shape
        columns = self._workspace.take("image", x * y, self._depth)
        in_threads(
            lambda xs: _to_columns(source, xs, self._low, self._slices, columns), np.arange(x)
        )
        return columns


@njit(cache=True, nogil=True)
def _to_columns(image: np.ndarray, xs: np.ndarray, low: int, slices: int, out: np.ndarray) -> None:
    for x in xs:
        for y in range(image.shape[1]):
            source, column = image[x, y, low:], out[x * image.shape[1] + y]
            for z in range(slices):
                column[z] = source[z]


@njit(cache=True, nogil=True)
def _move_columns(sums: np.ndarray, xs: np.ndarray, low: int, slices: int, out: np.ndarray) -> None:
    for x in xs:
        for y in range(out.shape[1]):
            column, target = sums[x * out.shape[1] + y], out[x, y, low:]
            for z in range(slices):
                target[z] += column[z]
        sums[x * out.shape[1] : (x + 1) * out.shape[1]] = 0


def _require_shape(array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"expected an array of {shape}, found {array.shape}")
