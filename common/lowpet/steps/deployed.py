"""A bundle's whole method as one module, for runtimes that have neither lowpet nor MONAI."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.steps import body, noise_grid, removed
from lowpet.steps.means import Means
from lowpet.steps.zeros import measured


class Deployed(nn.Module):
    """Maps [batch, 1, x, y, z], in any unit and with its axes in RAS order, to the same shape.

    `network` has a `restore` of scaled frames. The other arguments say which steps the bundle has;
    a `threshold` of 0 leaves out the check on what was removed.
    """

    def __init__(
        self, network: nn.Module, *, crops: bool, coarsens: bool, threshold: float, keeps: bool
    ) -> None:
        super().__init__()
        self.network = network
        self.crops, self.coarsens, self.threshold, self.keeps = crops, coarsens, threshold, keeps

    def forward(self, image: Tensor) -> Tensor:
        return self._frames(image, 1)

    @torch.jit.export
    def with_uncertainty(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The image, and the standard deviation of its error, for a network that gives one."""
        result = self._frames(image, 2)
        return result[:, :1], result[:, 1:]

    def _frames(self, image: Tensor, channels: int) -> Tensor:
        finite = image.abs() < 1e38
        frames = torch.where(finite, image, 0.0)
        results = [self._frame(frames[n : n + 1], channels) for n in range(image.shape[0])]
        return torch.where(finite, torch.cat(results), image)

    def _frame(self, frame: Tensor, channels: int) -> Tensor:
        x, y, z = frame.shape[2], frame.shape[3], frame.shape[4]
        box = body.body_box(frame) if self.crops else [0, x, 0, y, 0, z]
        inside = body.part(frame, box)
        scale = body.scale(inside)
        result = body.unscale_(self._scaled(inside / scale, channels).clone(), scale)
        margins = [box[4], z - box[5], box[2], y - box[3], box[0], x - box[1]]
        outside = functional.pad(torch.ones_like(inside), margins) == 0
        answer = functional.pad(result, margins)
        image = torch.where(outside | (frame.max() == frame.min()), frame, answer[:, :1])
        if result.shape[1] == 1:
            return image
        deviation = torch.where(outside, body.air_deviation(frame * outside), answer[:, 1:])
        return torch.cat([image, torch.maximum(deviation, result[:, 1:].min())], 1)

    def _scaled(self, fine: Tensor, channels: int) -> Tensor:
        noisy = fine
        if self.coarsens:
            noisy = noise_grid.on_noise_grid(fine)
        result = self.network.restore(noisy)[:, :channels]  # type: ignore[operator]
        known = measured(noisy)
        if self.threshold > 0:
            result = removed.with_spots_restored(result, noisy, known, self.threshold, Means())
        if self.keeps:
            result = removed.with_activity_kept(result, noisy, known)
        if noisy.numel() < fine.numel():
            result = noise_grid.refined(result, noisy, fine)
        return result


class SlidingWindows(nn.Module):
    """What MONAI's `SlidingWindowInferer` computes, with padding of zeros.

    `weights` is its importance map, which has a window's size, and `strides` its scan interval.
    """

    def __init__(self, network: nn.Module, weights: Tensor, strides: list[int]) -> None:
        super().__init__()
        self.network, self.weights, self.strides = network, weights, strides

    @torch.jit.export
    def restore(self, scaled: Tensor) -> Tensor:
        size, shape = self.weights.shape, scaled.shape[2:]
        short = [max(size[axis] - shape[axis], 0) for axis in range(3)]
        x, y, z = short[0] // 2, short[1] // 2, short[2] // 2
        padded = functional.pad(scaled, [z, short[2] - z, y, short[1] - y, x, short[0] - x])
        sx, sy, sz = (
            padded.shape[2] - size[0],
            padded.shape[3] - size[1],
            padded.shape[4] - size[2],
        )
        sums = torch.zeros_like(torch.cat([padded, padded], 1))
        for i in range((sx + self.strides[0] - 1) // self.strides[0] + 1):
            for j in range((sy + self.strides[1] - 1) // self.strides[1] + 1):
                for k in range((sz + self.strides[2] - 1) // self.strides[2] + 1):
                    a, b = min(i * self.strides[0], sx), min(j * self.strides[1], sy)
                    c = min(k * self.strides[2], sz)
                    window = body.part(padded, [a, a + size[0], b, b + size[1], c, c + size[2]])
                    answer = self.network(window)[:, :1]
                    terms = torch.cat([answer, torch.ones_like(answer)], 1) * self.weights
                    sums = sums + functional.pad(terms, [c, sz - c, b, sy - b, a, sx - a])
        box = [x, x + shape[0], y, y + shape[1], z, z + shape[2]]
        return body.part(sums[:, :1] / sums[:, 1:], box)
