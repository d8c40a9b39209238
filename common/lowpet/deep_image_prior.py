"""The conditional deep image prior (Cui et al. 2019): a network fitted to one scan."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor, nn
from tqdm import trange

from lowpet.inference.regions import tiled
from lowpet_data.errors import InputError
from lowpet_data.noise_levels import counts_per_unit

_TILE_VOXELS = 4_000_000
# In tissue levels: keeps air, whose noise is nearly zero, from ruling the loss.
_NOISE_FLOOR = 0.05


class DeepImagePrior(Inferer):
    """Fits a fresh copy of the network to the noisy scan, and stops after `steps`.

    The network sees the anatomy and the scan as filtered by `start`, and corrects that filtered
    image towards the noisy one. It learns the structure that the filter lost long before it could
    learn noise. Without anatomy, the filtered scan is all that it sees. Without `start`, as
    published, it must build the image from the anatomy alone, which takes far more steps.

    Each step is on one random cube of side `patch_voxels`, so its cost is the same for any scan.
    A small scan's noise is learned sooner, so the fit also stops once it has seen each voxel
    `max_passes` times. The scan is in units of its tissue level, and any anatomy is its channel 1.
    """

    def __init__(
        self,
        start: Callable[[np.ndarray], Any] | None = None,
        steps: int = 120,
        max_passes: int = 30,
        patch_voxels: int = 32,
        learning_rate: float = 3e-3,
        seed: int = 0,
    ) -> None:
        self.start = start
        self.steps = steps
        self.max_passes = max_passes
        self.patch_voxels = patch_voxels
        self.learning_rate = learning_rate
        self.seed = seed

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        inputs = inputs.as_subclass(Tensor)
        anatomy, body = inputs[:, 1:], inputs[0, :1].cpu().numpy()
        if not anatomy.numel() and self.start is None:
            raise InputError("without a starting filter, the deep image prior needs --anatomy")
        if not body.max() > 0:
            return inputs[:, :1]
        first = self.start(body) if self.start else np.ones_like(body)
        noisy, first = (torch.as_tensor(image).to(inputs)[None] for image in (body, first))
        positive = first.clamp_min(0)
        guide = _standardised(anatomy, noisy) if anatomy.numel() else torch.zeros_like(first)
        condition = torch.cat([positive.sqrt() - 1, guide], dim=1)
        # The network works in units of each voxel's noise, so that hot organs do not rule it.
        unit = torch.ones_like(first)
        if self.start:
            unit = ((positive + _NOISE_FLOOR) / counts_per_unit(body[0])).sqrt()
        fitted = self._fit(copy.deepcopy(network), condition, (noisy - first) / unit)
        result = first + unit * tiled(
            fitted, [condition], fitted.multiple, fitted.reach, _TILE_VOXELS
        )
        # Few cubes hold the hottest lesion, and a network can overshoot where it has seen little.
        return result.clamp(-_local_peak(-noisy), _local_peak(noisy))

    @torch.enable_grad()
    def _fit(self, network: nn.Module, condition: Tensor, target: Tensor) -> Any:
        rng = np.random.default_rng(self.seed)
        shape, side = np.array(target.shape[2:]), self.patch_voxels
        spare = np.maximum(shape - side, 0)
        steps = min(self.steps, round(self.max_passes * np.prod(shape / (shape - spare))))
        optimizer = torch.optim.Adam(network.parameters(), self.learning_rate)
        # Ending at a low rate leaves the result less at the mercy of the last few cubes.
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, steps)
        for _ in trange(steps, desc="Fitting", leave=False, disable=None):
            cube: Any = (..., *(slice(at, at + side) for at in rng.integers(spare + 1)))
            optimizer.zero_grad()
            (network(condition[cube]) - target[cube]).square().mean().backward()
            optimizer.step()
            schedule.step()
        return network


def _local_peak(image: Tensor) -> Tensor:
    return torch.as_tensor(ndimage.maximum_filter(image[0, 0].cpu().numpy(), 5)).to(image)


def _standardised(anatomy: Tensor, scaled_pet: Tensor) -> Tensor:
    """A CT or MR in standard deviations of its values where there is uptake, within 3 of them."""
    inside = anatomy[scaled_pet > 0.2]
    spread = inside.std(correction=0).clamp_min(1e-3 * (anatomy.max() - anatomy.min()) + 1e-30)
    return ((anatomy - inside.median()) / spread).clamp(-3, 3)
