"""From a scan to a denoised scan with the same grid, units and timing."""

from collections.abc import Callable
from importlib import metadata

import nibabel as nib
import numpy as np
import torch
from nibabel.processing import resample_from_to
from torch import Tensor, nn

from lowpet_data.errors import InputError
from lowpet_data.formats.screening import DENOISED
from lowpet_data.orientation import from_canonical, to_canonical
from lowpet_data.volume import STANDARD_DEVIATION, Volume, finite_or_zero


class Denoiser:
    """A network and its inferer, applied frame by frame with the axes turned to RAS.

    Voxels that are not finite count as zero and come back unchanged.
    """

    def __init__(
        self,
        name: str,
        network: nn.Module,
        inferer: Callable[..., Tensor],
        device: torch.device | str = "cpu",
        uses_anatomy: bool = False,
        gives_uncertainty: bool = False,
    ) -> None:
        self.name = name
        self.origin = ""  # which bundle and weights; `Bundle.denoiser` fills it in
        self.device = torch.device(device)
        self.network = network.to(self.device).eval()
        self.inferer = inferer
        self.uses_anatomy = uses_anatomy
        self.gives_uncertainty = gives_uncertainty

    def __call__(
        self,
        volume: Volume,
        anatomy: Volume | None = None,
        *,
        strength: float = 1.0,
        in_place: bool = False,
    ) -> Volume:
        """`strength` blends the input (0) with the result (1).

        `in_place` writes the result over the scan's float32 voxels, so a long series is held once.
        """
        return self._denoise(volume, anatomy, strength, in_place, uncertainty=False)[0]

    def with_uncertainty(
        self,
        volume: Volume,
        anatomy: Volume | None = None,
        *,
        strength: float = 1.0,
        in_place: bool = False,
    ) -> tuple[Volume, Volume]:
        """The denoised scan, and the standard deviation of each voxel's error."""
        self.require_uncertainty()
        denoised, deviation = self._denoise(volume, anatomy, strength, in_place, uncertainty=True)
        return denoised, deviation

    def step(self, strength: float = 1.0) -> str:
        """The line that a result gets in its history."""
        blend = f" at strength {strength:g}" * (strength != 1)
        origin = ", ".join(filter(None, [f"lowpet {metadata.version('lowpet')}", self.origin]))
        return f"{DENOISED} {self.name}{blend} [{origin}]"

    def require_uncertainty(self) -> None:
        if not self.gives_uncertainty:
            raise InputError(f"{self.name} does not estimate its uncertainty: use anydose")

    def _denoise(
        self,
        volume: Volume,
        anatomy: Volume | None,
        strength: float,
        in_place: bool,
        *,
        uncertainty: bool,
    ) -> list[Volume]:
        volume.require_pet()
        guide = None
        if anatomy is not None and self.uses_anatomy:
            guide = self._tensor(_on_grid_of(volume, anatomy), volume.affine)
        step = self.step(strength)
        results = [volume.derived(volume.data if in_place else _room_for(volume), step)]
        if uncertainty:
            results.append(results[0].derived(_room_for(volume), STANDARD_DEVIATION))
        for index in range(volume.frame_count):
            frame = volume.frame(index)
            # Full float32: TensorFloat would make a GPU's answer differ from a CPU's.
            with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                inputs = self._tensor(frame, volume.affine)
                output = self.inferer(inputs, self.network, anatomy=guide, uncertainty=uncertainty)
                output = _blend(inputs, output, strength).cpu().numpy()[0]
            del inputs
            unknown = ~np.isfinite(frame)
            kept = frame.T[unknown.T]
            for result, channel in zip(results, output, strict=False):
                result.frame(index)[...] = from_canonical(channel, volume.affine)
                result.frame(index).T[unknown.T] = kept
        return results

    def _tensor(self, image: np.ndarray, affine: np.ndarray) -> Tensor:
        canonical = np.array(to_canonical(image, affine), np.float32, order="C")
        return torch.from_numpy(canonical).nan_to_num_(0, 0, 0).to(self.device)[None, None]


def _room_for(volume: Volume) -> np.ndarray:
    return np.empty(volume.data.shape, np.float32, order="F")


def _blend(inputs: Tensor, output: Tensor, strength: float) -> Tensor:
    if strength == 1:
        return output
    noise_kept = (1 - strength) * (inputs - output[:, :1])
    return torch.cat([output[:, :1] + noise_kept, output[:, 1:].hypot(noise_kept)], dim=1)


def _on_grid_of(volume: Volume, anatomy: Volume) -> np.ndarray:
    source = finite_or_zero(anatomy.frame(0)).astype(np.float32)
    grid = (volume.data.shape[:3], volume.affine)
    image = resample_from_to(nib.Nifti1Image(source, anatomy.affine), grid, order=1, cval=np.nan)
    resampled = np.asarray(image.dataobj)
    if np.isnan(resampled).all():
        raise InputError("the anatomical image does not overlap the scan: register it first")
    return np.nan_to_num(resampled, nan=float(source.min()))
