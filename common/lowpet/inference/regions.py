"""Which part of a volume to compute, and in which pieces."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lowpet.steps import body
from lowpet_data.boxes import Box, box_of


def body_box(image: np.ndarray, margin: int = 2) -> Box:
    """`lowpet.steps.body.body_box` of an array."""
    voxels = np.require(image, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
    return box_of(body.body_box(torch.from_numpy(voxels)[None, None], margin))


def tiled(
    function: Callable[..., Tensor],
    images: Sequence[Tensor],
    multiple: Sequence[int],
    reach: Sequence[int],
    max_voxels: int,
) -> Tensor:
    """`function` of [1, channels, x, y, z] `images`, a tile at a time. It keeps two channels."""
    shape = images[0].shape[2:]
    if math.prod(shape) <= max_voxels:
        return function(*images)[:, :2]
    result, channels = images[0].new_empty((1, 2, *shape)), 2
    for tile in tiles(shape, multiple, reach, max_voxels):
        x, y, z = tile.read
        piece = function(*(image[..., x, y, z] for image in images))
        channels = min(channels, piece.shape[1])
        result[:, :channels, *tile.written] = piece[:, :channels, *tile.kept]
    return result[:, :channels]


class Tile(NamedTuple):
    """`read` from the volume; the result's `kept` part is the answer for the volume's `written`."""

    read: Box
    kept: Box
    written: Box


def tiles(
    shape: Sequence[int], multiple: Sequence[int], reach: Sequence[int], max_voxels: int
) -> Iterator[Tile]:
    """Cut a volume into pieces that each carry all that a network can see, so no seam shows.

    Of the cuts whose pieces fit `max_voxels`, or come nearest to it, this is the least work.
    """
    halos = [math.ceil(far / step) * step for far, step in zip(reach, multiple, strict=True)]

    def cost(cuts: tuple[_Cut, ...]) -> tuple[int, int]:
        largest = math.prod(cut.longest for cut in cuts)
        return max(largest, max_voxels), math.prod(cut.total for cut in cuts)

    best = min(itertools.product(*map(_cuts, shape, multiple, halos)), key=cost)
    for spans in itertools.product(*(cut.spans for cut in best)):
        yield Tile(*zip(*spans, strict=True))


class _Cut(NamedTuple):
    """One axis in pieces, with the longest piece's length and the sum of all, halos included."""

    spans: list[tuple[slice, slice, slice]]
    longest: int
    total: int


def _cuts(side: int, multiple: int, halo: int) -> Iterator[_Cut]:
    """Ever more pieces, down to those that keep no more than a halo's length."""
    counts = range(1, math.ceil(side / (halo + multiple)) + 1)
    for core in dict.fromkeys(math.ceil(side / count / multiple) * multiple for count in counts):
        spans = list(_spans(side, core, halo))
        lengths = [read.stop - read.start for read, _, _ in spans]
        yield _Cut(spans, max(lengths), sum(lengths))


def _spans(side: int, core: int, halo: int) -> Iterator[tuple[slice, slice, slice]]:
    for start in range(0, side, core):
        stop = min(start + core, side)
        first, last = max(start - halo, 0), min(stop + halo, side)
        yield slice(first, last), slice(start - first, stop - first), slice(start, stop)
