"""A scanner's crystals, and how their pairs are laid out in a sinogram.

Sinograms are indexed [view, plane, radial]. Views and radial bins are interleaved, and planes are
grouped by segment (0, -1, +1, ...), as on Siemens scanners. Positions are in millimetres.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy import sparse

from lowpet_data.errors import InputError, require
from lowpet_data.segments import segment_table

MAX_SINOGRAM_BINS = 2**30  # as many as a PETLINK address can name

# A sinogram that is not stored: a view's [plane, radial] bins, from the view's number.
ByView = Callable[[int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Scanner:
    """Identical rings of crystals, of any convex outline, at any positions along z.

    `crystal_xy_mm` goes once around a ring. `live` is [ring, crystal], false for gaps. `span` is
    the axial compression: how many ring differences share a segment. `voxel_mm` is the default.
    A crystal map adds `numbering`, from list mode's numbers to flat indices of `live`, or -1.
    `ray_width` scales a crystal pair's width in the projector: 0 gives thin rays, and whiter noise.
    """

    name: str
    crystal_xy_mm: np.ndarray
    ring_z_mm: np.ndarray
    live: np.ndarray
    radial_bins: int
    max_ring_difference: int
    span: int
    field_of_view_mm: float
    fwhm_mm: float
    voxel_mm: tuple[float, float, float]
    numbering: np.ndarray | None = None
    ray_width: float = 1.0

    def __post_init__(self) -> None:
        rules = {
            "an even number of crystals per ring, 8 or more": self.crystals % 2 == 0
            and self.crystals >= 8,
            "two or more rings, each at its own z": 2 <= self.rings == len(set(self.ring_z_mm)),
            "fewer radial bins than crystals per ring": 1 < self.radial_bins < self.crystals,
            "a maximum ring difference below its number of rings": 0
            < self.max_ring_difference
            < self.rings,
            "rings x maximum ring difference^2 to be at most 2^24": self.rings
            * self.max_ring_difference**2
            <= 2**24,
            "rings along a quarter of its length or more": self.rings > 1
            and self.axial_length_mm <= 4 * self.rings * self.ring_pitch_mm,
            "some crystals that work": self.live.any(),
            "an odd span": self.span > 0 and self.span % 2 == 1,
            "a field of view inside its ring": 0 < self.field_of_view_mm < 2 * self.radius_mm,
        }
        require(rules, f"the scanner '{self.name}' needs ")
        if np.prod(self.sinogram_shape, dtype=float) > MAX_SINOGRAM_BINS:
            raise InputError(
                f"the scanner '{self.name}' has a sinogram of {self.sinogram_shape} bins, over the "
                "limit of 2^30: give it a larger span"
            )

    @property
    def rings(self) -> int:
        return len(self.ring_z_mm)

    @property
    def crystals(self) -> int:
        return len(self.crystal_xy_mm)

    @property
    def views(self) -> int:
        return self.crystals // 2

    @property
    def planes(self) -> int:
        return sum(self.segment_table)

    @property
    def sinogram_shape(self) -> tuple[int, int, int]:
        return self.views, self.planes, self.radial_bins

    @property
    def radius_mm(self) -> float:
        return float(np.linalg.norm(self.crystal_xy_mm, axis=1).mean())

    @property
    def crystal_pitch_mm(self) -> float:
        return 2 * np.pi * self.radius_mm / self.crystals

    @property
    def ring_pitch_mm(self) -> float:
        return float(np.median(np.abs(np.diff(self.ring_z_mm))))

    @property
    def axial_length_mm(self) -> float:
        return float(np.ptp(self.ring_z_mm)) + self.ring_pitch_mm

    @cached_property
    def line_crystals(self) -> np.ndarray:
        """[2, view, radial]: the first and the second crystal of each transaxial line."""
        view, radial = np.ogrid[: self.views, : self.radial_bins]
        offset = radial - self.radial_bins // 2
        ends = [view + offset // 2, view - (offset + 1) // 2 + self.views]
        return np.stack(ends) % self.crystals

    @cached_property
    def line_offset_mm(self) -> np.ndarray:
        """[view, radial]: each line's signed distance from the axis."""
        first, second = self.crystal_xy_mm[self.line_crystals]
        area = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
        return area / np.linalg.norm(second - first, axis=-1)

    @cached_property
    def segment_table(self) -> tuple[int, ...]:
        return tuple(segment_table(self.rings, self.max_ring_difference, self.span))

    @cached_property
    def plane_of_rings(self) -> np.ndarray:
        """[first crystal's ring, second crystal's ring]: the plane, or -1 if there is none."""
        first, second = np.ogrid[: self.rings, : self.rings]
        distance = np.abs(second - first)
        segment = (np.minimum(distance, self.max_ring_difference) + self.span // 2) // self.span
        order = 2 * segment - ((second < first) & (segment > 0))
        within = first + second - np.maximum(0, segment * self.span - self.span // 2)
        starts = np.cumsum((0, *self.segment_table))
        plane = starts[order] + (within // 2 if self.span == 1 else within)
        return np.where(distance <= self.max_ring_difference, plane, -1)

    @cached_property
    def ring_pairs(self) -> np.ndarray:
        """[2, pair]: the rings that are in coincidence."""
        return np.array(np.nonzero(self.plane_of_rings >= 0))

    @cached_property
    def plane_sum(self) -> sparse.csr_array:
        """[plane, pair]: adds up the ring pairs of each plane."""
        planes = self.plane_of_rings[tuple(self.ring_pairs)]
        entries = np.ones(len(planes), np.float32), (planes, np.arange(len(planes)))
        return sparse.csr_array(entries, shape=(self.planes, len(planes)))

    @cached_property
    def plane_mean(self) -> sparse.csr_array:
        """[plane, pair]: averages over the ring pairs of each plane."""
        return sparse.diags_array(1 / np.maximum(self.plane_sum.sum(axis=1), 1)) @ self.plane_sum

    @cached_property
    def plane_z_mm(self) -> np.ndarray:
        """[plane]: where its lines' midpoints are."""
        return self.plane_mean @ self.ring_z_mm[self.ring_pairs].mean(axis=0)

    @cached_property
    def slice_of_plane(self) -> np.ndarray:
        """[plane]: the same, in half rings from the lowest ring."""
        level = (self.plane_z_mm - self.ring_z_mm.min()) * 2 / self.ring_pitch_mm
        return np.round(level).astype(int)

    def bins_of(self, rings: np.ndarray, crystals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat [view, radial] line and the plane of [2, event] crystals; -1 for none."""
        backwards = self._line_of_crystals[tuple(crystals)] < 0
        rings, crystals = (np.where(backwards, pair[::-1], pair) for pair in (rings, crystals))
        return self._line_of_crystals[tuple(crystals)], self.plane_of_rings[tuple(rings)]

    @cached_property
    def _line_of_crystals(self) -> np.ndarray:
        lines = np.full((self.crystals, self.crystals), -1)
        lines[tuple(self.line_crystals.reshape(2, -1))] = np.arange(self.views * self.radial_bins)
        return lines

    def efficiency_by_view(self, efficiencies: np.ndarray | None = None) -> ByView:
        """The product of two [ring, crystal] efficiencies, summed over each bin's crystal pairs."""
        each = (self.live * (1 if efficiencies is None else efficiencies)).astype(np.float32)
        shape, planes = self.sinogram_shape[1:], self.plane_of_rings

        def of_view(view: int) -> np.ndarray:
            bins = np.zeros(shape, np.float32)
            first, second = self.line_crystals[:, view]
            _add_products(each.take(first, 1), each.take(second, 1), planes, bins)
            return bins

        return of_view

    def efficiency_sinogram(self, efficiencies: np.ndarray | None = None) -> np.ndarray:
        views = map(self.efficiency_by_view(efficiencies), range(self.views))
        return np.fromiter(views, (np.float32, self.sinogram_shape[1:]), self.views)


@njit(cache=True, nogil=True)
def _add_products(
    first: np.ndarray, second: np.ndarray, planes: np.ndarray, out: np.ndarray
) -> None:
    """From the [ring, radial] values at both ends of a view's lines."""
    for (one, other), plane in np.ndenumerate(planes):
        if plane >= 0:
            for line in range(out.shape[1]):
                out[plane, line] += first[one, line] * second[other, line]
