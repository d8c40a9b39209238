"""A [1, channels, x, y, z] volume as a stream of slabs along x, so that it is never held whole.

A slab can take 100 MB. So these use `map` and keep no slab in a variable while they wait.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Slabs = Iterator[Tensor]
T = TypeVar("T")


class Planes:
    """Hands out the planes of `slabs` in other portions than they came in."""

    def __init__(self, slabs: Iterable[Tensor]) -> None:
        self._slabs = iter(slabs)
        self._rest: Tensor | None = None

    def take(self, count: int) -> Tensor | None:
        """The next `count` planes, or as many as are left, or None after the last."""
        parts = []
        while count and (slab := self._next()) is not None:
            parts.append(slab[:, :, :count])
            self._rest = slab[:, :, count:] if slab.shape[2] > count else None
            count -= parts[-1].shape[2]
        return joined(parts) if parts else None

    def _next(self) -> Tensor | None:
        return next(self._slabs, None) if self._rest is None else self._rest


def recut(slabs: Iterable[Tensor], thickness: int) -> Slabs:
    """The same planes, `thickness` at a time."""
    planes = Planes(slabs)
    return iter(lambda: planes.take(thickness), None)


def joined(slabs: Sequence[Tensor]) -> Tensor:
    """As one slab, with its channels last in memory."""
    if len(slabs) == 1:
        return slabs[0]
    return torch.cat([slab.movedim(1, 4) for slab in slabs], 1).movedim(4, 1)


def forked(
    items: Iterable[T], needed: Callable[[T], Any] = lambda item: item
) -> tuple[Iterator[T], Slabs]:
    """The items, and what is `needed` of them by a second reader that stays behind the first.

    `itertools.tee` would hold dozens of items after both had read them.
    """
    waiting: deque[Tensor] = deque()

    def noted(item: T) -> T:
        waiting.append(needed(item))
        return item

    def noted_so_far() -> Slabs:
        while waiting:
            yield waiting.popleft()

    return map(noted, items), noted_so_far()
