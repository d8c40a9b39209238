"""Running a step in tiles with the whole frame's result, though it takes means over long ranges."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from torch import Tensor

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
            part = image[:, :, *self._tile.kept]
            for axis in (2, 1, 0):
                weights = matrix(self._shape[axis], grid[axis], False, image)
                part = times(part, weights[self._tile.written[axis]], axis + 2)
            self._gather(part)
            return image
        for axis in (0, 1, 2):
            weights = matrix(grid[axis], self._shape[axis], False, image)[:, self._tile.read[axis]]
            used = weights.any(1).nonzero()[:, 0]
            mean = times(mean.index_select(axis + 2, used), weights[used], axis + 2)
        return mean

    def of_slices(self, image: Tensor) -> Tensor:
        if (mean := self._next()) is None:
            part = image.new_zeros(self._shape[2])
            part[self._tile.written[2]] = image[0, 0][self._tile.kept].sum(0).sum(0)
            self._gather(part / math.prod(self._shape[:2]))
            return image
        return mean[self._tile.read[2]]

    def require(self) -> None:
        if self._asked > len(self._known):
            raise _StillGathering

    def _next(self) -> Tensor | None:
        self._asked += 1
        return self._known[self._asked - 1] if self._asked <= len(self._known) else None

    def _gather(self, part: Tensor) -> None:
        self._gathered[self._asked] = part.add_(self._gathered.get(self._asked, 0))
