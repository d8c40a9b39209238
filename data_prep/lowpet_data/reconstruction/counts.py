"""One bed of one scan: its prompts, and the randoms and scatter that are expected in them.

A clinical sinogram takes hundreds of megabytes, so the background is kept as its small factors,
and is worked on a view at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from lowpet_data.parallel.threads import in_threads
from lowpet_data.scanners import Scanner

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Counts:
    """For each unit of a bin's efficiency, the randoms are `by_line` [view, radial] x `by_plane`,
    and the scatter is `scatter` [view, slice, radial] at the plane's slice. These are float32."""

    prompts: np.ndarray
    by_line: np.ndarray
    by_plane: np.ndarray
    scatter: np.ndarray

    @classmethod
    def without_background(cls, scanner: Scanner, prompts: np.ndarray) -> Self:
        if prompts.dtype not in (np.uint8, np.uint16, np.uint32):  # the histograms, as they are
            prompts = np.ascontiguousarray(prompts, np.float32)
        views, planes, lines = scanner.sinogram_shape
        shapes = (views, lines), planes, (views, scanner.slice_of_plane.max() + 1, lines)
        return cls(prompts, *(np.zeros(shape, np.float32) for shape in shapes))

    def net(self, view: int, efficiency: np.ndarray) -> np.ndarray:
        """A view's prompts less its randoms, given the view's efficiency."""
        randoms = efficiency * self.by_line[view]
        randoms *= self.by_plane[:, None]
        return np.subtract(self.prompts[view], randoms, out=randoms)


def each_view(scanner: Scanner, task: Callable[[int], Result]) -> list[Result]:
    """In threads."""
    parts = in_threads(lambda views: [task(view) for view in views], np.arange(scanner.views))
    return [result for part in parts for result in part]
