"""Running a step in tiles with the whole frame's result, though it takes means over long ranges."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from torch import Tensor

from lowpet.inference.heap import return_freed_memory
from lowpet.inference.regions import Tile, tiles
from lowpet.steps.means import Means
from lowpet.steps.resampling import coarse_shape, matrix, times


def in_passes(
    step: Callable[[Tile, Means], Tensor], shape: Sequence[int], reaches: Sequence[int], voxels: int
) -> Iterator[tuple[Tile, Tensor]]:
    """`step` of each tile, with the means of the whole frame.

    Each pass over the tiles gets one `require` further, and gathers the means that it waits for.
    `reaches` are how far the step's filters see up to each `require`, and in all.
    """
    known: list[Tensor] = []
    for reach in reaches:
        gathered: dict[int, Tensor] = {}
        for tile in tiles(shape, (1, 1, 1), (reach,) * 3, voxels):
            with suppress(_StillGathering):
                yield tile, step(tile, _TileMeans(shape, tile, known, gathered))
        known += gathered.values()
    return_freed_memory()


class _StillGathering(Exception):
    pass


class _TileMeans(Means):
    """Means are numbered as they are asked for, and are held on their coarse grids."""

    def __init__(
        self, shape: Sequence[int], tile: Tile, known: list[Tensor], gathered: dict[int, Tensor]
    ) -> None:
        self._shape, self._tile, self._known, self._gathered = shape, tile, known, gathered
        self._asked = 0

    def wide(self, image: Tensor, sigma: int) -> Tensor:
        grid = coarse_shape(list(self._shape), sigma)
        if (mean := self._next()) is None:
            part, place = image[:, :, *self._tile.kept], []
            for axis, span in enumerate(self._tile.written):
                weights = matrix(self._shape[axis], grid[axis], False, image)[span]
                place.append(_span_in_use(weights.any(0)))
                part = times(part, weights[:, place[-1]], axis + 2)
            self._sums(image, [1, 1, *grid])[:, :, *place] += part
            return image
        sides = zip(grid, self._shape, self._tile.read, strict=True)
        matrices = [matrix(coarse, fine, False, image)[:, span] for coarse, fine, span in sides]
        place = [_span_in_use(weights.any(1)) for weights in matrices]
        mean = mean[:, :, *place]
        for axis in (2, 1, 0):
            mean = times(mean, matrices[axis][place[axis]], axis + 2)
        return mean

    def of_slices(self, image: Tensor) -> Tensor:
        if (mean := self._next()) is None:
            part = image[0, 0][self._tile.kept].sum(0).sum(0) / math.prod(self._shape[:2])
            self._sums(image, [self._shape[2]])[self._tile.written[2]] += part
            return image
        return mean[self._tile.read[2]]

    def require(self) -> None:
        if self._asked > len(self._known):
            raise _StillGathering

    def _next(self) -> Tensor | None:
        self._asked += 1
        return self._known[self._asked - 1] if self._asked <= len(self._known) else None

    def _sums(self, like: Tensor, shape: list[int]) -> Tensor:
        if self._asked not in self._gathered:
            self._gathered[self._asked] = like.new_zeros(shape)
        return self._gathered[self._asked]


def _span_in_use(used: Tensor) -> slice:
    """A tile touches few of the coarse voxels, and the products for the others are left out."""
    places = used.nonzero()
    return slice(int(places[0]), int(places[-1]) + 1)
