"""Which part of a volume to compute, and in which pieces."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lowpet_data.body import tissue_level
from lowpet_data.boxes import Box, bounding_box

_BODY_SHARE_OF_TISSUE_LEVEL = 0.05
_BLOCK = 4


def body_box(image: np.ndarray, margin: int = 2) -> Box:
    """The box that holds the body: outside it no 4 x 4 x 4 block averages 5% of the tissue level.

    It is measured from the non-zero voxels, so a margin of zeros moves it and changes nothing else.
    """
    filled = bounding_box(image != 0)
    inner = image[filled]
    blocks = _blocks(inner)
    body = np.abs(blocks) >= _BODY_SHARE_OF_TISSUE_LEVEL * tissue_level(blocks)
    return tuple(
        slice(
            outer.start + max(part.start * _BLOCK - margin, 0),
            outer.start + min(part.stop * _BLOCK + margin, side),
        )
        for outer, part, side in zip(filled, bounding_box(body), inner.shape, strict=True)
    )


def is_air(image: np.ndarray, level: float) -> bool:
    """Whether a part of a scan holds none of a body whose tissue level is `level`."""
    return bool(np.abs(_blocks(image)).max() < _BODY_SHARE_OF_TISSUE_LEVEL * level)


def _blocks(image: np.ndarray) -> np.ndarray:
    return functools.reduce(_block_means, range(3), image)


def _block_means(image: np.ndarray, axis: int) -> np.ndarray:
    planes = np.moveaxis(image, axis, 0)
    sums = planes[::_BLOCK].copy(order="K")
    for offset in range(1, _BLOCK):
        part = planes[offset::_BLOCK]
        sums[: len(part)] += part
    counts = np.minimum(len(planes) - np.arange(0, len(planes), _BLOCK), _BLOCK)
    return np.moveaxis(sums / counts[:, None, None].astype(sums.dtype), 0, axis)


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
