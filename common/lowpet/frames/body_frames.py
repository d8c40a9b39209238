"""A scan's frames as the joint method reads them: one at a time, so none is held twice."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lowpet.steps import body
from lowpet_data.boxes import box_of
from lowpet_data.volume import finite_or_zero


class BodyFrames:
    """The box around the body in each frame that has any noise, scaled to values near 1.

    `numbers` are those frames' places in the scan, and `scales` what each was divided by.
    """

    def __init__(self, scan: np.ndarray) -> None:
        self._scan = scan
        self.numbers: list[int] = []
        self.scales: list[float] = []
        total = np.zeros_like(scan[..., 0], np.float32)
        for number in range(scan.shape[3]):
            frame = finite_or_zero(scan[..., number])
            if frame.max() > frame.min():
                self.numbers.append(number)
                self.scales.append(float(np.abs(frame).mean(dtype=np.float64)))
                total += frame / np.float32(self.scales[-1])
        ends = body.body_box(torch.from_numpy(np.ascontiguousarray(total))[None, None])
        self.box = box_of(ends)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Tensor:
        frame = np.array(self._scan[..., self.numbers[index]][self.box], np.float32, order="C")
        return torch.from_numpy(frame).nan_to_num_(0, 0, 0).div_(self.scales[index])

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def without(self, indices: list[int]) -> Self:
        other = copy.copy(self)
        other.numbers = np.delete(self.numbers, indices).tolist()
        other.scales = np.delete(self.scales, indices).tolist()
        return other

    def sums(self, weights: Tensor) -> Tensor:
        """One for each row of [sum, frame]."""
        sums = torch.zeros(len(weights), *self[0].shape)
        for frame, column in zip(self, weights.T, strict=True):
            sums.addcmul_(column[:, None, None, None], frame)
        return sums
