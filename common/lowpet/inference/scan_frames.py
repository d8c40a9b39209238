"""Scans as MONAI's evaluator sees them: frames go out one at a time, and results come back."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any

import nibabel as nib
import numpy as np
import torch
from nibabel.processing import resample_from_to
from torch import Tensor

from lowpet.frames import JointFrames
from lowpet.inference.counts import decays
from lowpet.steps.body import air_deviation
from lowpet_data.boxes import Box, box_affine
from lowpet_data.errors import InputError
from lowpet_data.formats.screening import DENOISED
from lowpet_data.orientation import canonical_affine, to_canonical
from lowpet_data.volume import STANDARD_DEVIATION, Volume, finite_or_zero


@dataclass(frozen=True)
class Method:
    """What a bundle's method is called, and what it takes and gives besides the scan.

    With `frames`, a dynamic scan's frames are denoised together, and without it one by one. With
    `uses_counts`, each frame's item has the `events` and `decays` that are known, or else zero.
    """

    name: str
    origin: str = ""
    uses_anatomy: bool = False
    gives_uncertainty: bool = False
    frames: JointFrames | None = None
    uses_counts: bool = False

    def step(self, strength: float) -> str:
        """The line that a result gets in its history."""
        origin = ", ".join(filter(None, [f"lowpet {metadata.version('lowpet')}", self.origin]))
        blend = f" at strength {strength:g}" * (strength != 1)
        return f"{DENOISED} {self.name}{blend} [{origin}]"

    def require_uncertainty(self) -> None:
        if not self.gives_uncertainty:
            raise InputError(f"{self.name} does not estimate its uncertainty: use anydose")


class Denoising:
    """One scan on its way: `results` are its image and, with `uncertainty`, its error's SD.

    `strength` blends the scan (0) with the method's image (1). `in_place` writes the image over the
    scan's float32 voxels, so a long series is held once. Voxels that are not finite come back
    unchanged. `when_done` is called with the results once every frame is in. `counts` is the
    number of detected events in a frame.
    """

    def __init__(
        self,
        method: Method,
        scan: Volume,
        anatomy: Volume | None = None,
        *,
        strength: float = 1.0,
        counts: float | None = None,
        uncertainty: bool = False,
        in_place: bool = False,
        when_done: Callable[[list[Volume]], None] | None = None,
    ) -> None:
        scan.require_pet()
        if not 0 <= strength <= 1:
            raise InputError(f"strength must be from 0 to 1, not {strength:g}")
        self.scan, self.strength, self.when_done = scan, strength, when_done
        # A single slice can come with no thickness, and so with no third direction.
        self._affine = scan.affine if np.linalg.matrix_rank(scan.affine[:3, :3]) == 3 else np.eye(4)
        self._extras = {}
        if anatomy is not None and method.uses_anatomy:
            self._extras["anatomy"] = Volume(_on_grid_of(scan, anatomy), self._affine)
        self._method, self._counts = method, counts
        self._decays = decays(scan) if method.uses_counts else None
        self._notes: Counter[str] = Counter()
        self._mixtures: Denoising | None = None
        self._joint = method.frames if scan.frame_count > 1 and not self._extras else None
        step = method.step(strength) + ", frames together" * bool(self._joint)
        self.results = [scan.derived(scan.data if in_place else _room(scan), step)]
        if uncertainty:
            method.require_uncertainty()
            self.results.append(self.results[0].derived(_room(scan), STANDARD_DEVIATION))
        self.frames_left = scan.frame_count

    def items(self) -> Iterator[dict[str, Any]]:
        """Mixtures of the frames first, if those go together; then each frame that is left."""
        left = set(range(self.scan.frame_count))
        if self._joint:
            affine = canonical_affine(self._affine, self.scan.data.shape[:3])

            def put(index: int, channels: np.ndarray, box: Box) -> None:
                left.remove(index)
                self.put(index, channels, box_affine(affine, box))

            turned = to_canonical(self.scan.data, self._affine)
            yield from self._joint(turned, partial(self._denoise_mixtures, affine), put)
        for index in sorted(left):
            image = Volume(self.scan.frame(index), self._affine)
            item = {"image": image, "frame": index, "channels": len(self.results), **self._extras}
            if self._decays:
                item |= {"events": self._counts or 0, "decays": self._decays[index]}
                item["name"] = self.scan.name + f", frame {index + 1}" * (self.scan.frame_count > 1)
            yield item

    def _denoise_mixtures(
        self, affine: np.ndarray, images: Tensor
    ) -> Generator[dict[str, Any], None, list[Tensor]]:
        """They go through the same steps as frames do, and `put` passes their answers on."""
        method, scan = replace(self._method, frames=None), np.moveaxis(images.numpy(), 0, 3)
        mixtures = Denoising(method, Volume(scan, affine), uncertainty=len(self.results) > 1)
        self._mixtures = mixtures
        yield from mixtures.items()
        self._mixtures = None
        if mixtures.frames_left:
            raise InputError(
                "frames that are denoised together need each result before the next image is read: "
                "use a plain DataLoader with a batch of 1, and end the postprocessing with SavePETd"
            )
        return [torch.from_numpy(np.moveaxis(each.data, 3, 0).copy()) for each in mixtures.results]

    def put(self, index: int, channels: np.ndarray, affine: np.ndarray, note: str = "") -> None:
        """Take the method's answer for a box of one frame. The rest of it stays as it came.

        A `note` on how it was made goes into the history.
        """
        if self._mixtures:
            self._mixtures.put(index, channels, affine)
            return
        if len(channels) < len(self.results):
            raise InputError("this network and inferer give no uncertainty: use VolumeInferer")
        frame = self.scan.frame(index)
        corners = np.linalg.solve(self._affine, affine @ _corners(channels.shape[1:]))[:3].round()
        box = tuple(slice(max(int(min(ends)), 0), int(max(ends)) + 1) for ends in corners)
        noisy = Volume(frame[box], box_affine(self._affine, box))
        answer = Volume(np.moveaxis(channels, 0, 3), affine).on_grid_of(noisy).data
        image = answer[..., 0]
        noise_kept = 0.0
        if self.strength != 1:
            noise_kept = (1 - self.strength) * (finite_or_zero(noisy.data) - image)
        if len(self.results) > 1:
            deviation = self.results[1].frame(index)  # filled in place, to save memory
            deviation[...] = finite_or_zero(frame)
            deviation[box] = 0
            air = torch.from_numpy(deviation.T)[None, None]
            air.copy_(air_deviation(air))
            np.hypot(answer[..., 1], noise_kept, out=deviation[box])
            np.maximum(deviation, answer[..., 1].min(), out=deviation)
            np.copyto(deviation, frame, where=~np.isfinite(frame))
        result = self.results[0].frame(index)
        result[...] = frame
        if np.ptp(finite_or_zero(frame)):  # an empty or constant frame has no noise
            np.add(image, noise_kept, out=result[box], where=np.isfinite(noisy.data))
        self.frames_left -= 1
        self._notes.update(filter(None, [note]))
        if not self.frames_left:
            self._finish()

    def _finish(self) -> None:
        frames, step = self.scan.frame_count, len(self.scan.history)
        notes = "".join(
            f"; {note}" + f" ({count} of {frames} frames)" * (count < frames)
            for note, count in self._notes.items()
        )
        for index, result in enumerate(self.results):
            history = list(result.history)
            history[step] += notes
            self.results[index] = replace(result, history=tuple(history))
        if self.when_done:
            self.when_done(self.results)


class ScanFrames:
    """The items of a MONAI `IterableDataset`: each frame of each of `scans`, read when it is due.

    An item has the frame as `image`, and the numbers of its `scan` and its `frame`.
    """

    def __init__(self, scans: Iterable[Denoising] = ()) -> None:
        self.scans = scans
        self._open: dict[int, Denoising] = {}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._open.clear()
        for number, denoising in enumerate(self.scans):
            self._open[number] = denoising
            yield from (item | {"scan": number} for item in denoising.items())
            if not denoising.frames_left:  # its last frames may have come with no item
                self._open.pop(number, None)
            del denoising  # before the next scan is read

    def put(
        self, scan: int, frame: int, channels: np.ndarray, affine: np.ndarray, note: str = ""
    ) -> None:
        if scan not in self._open:
            raise InputError("scans must be read where they are saved: set num_workers to 0")
        self._open[scan].put(frame, channels, affine, note)
        if not self._open[scan].frames_left:
            del self._open[scan]

    def require_saved(self) -> None:
        if self._open:
            raise InputError("no result was saved: the postprocessing must end with SavePETd")


def _room(volume: Volume) -> np.ndarray:
    return np.empty(volume.data.shape, np.float32, order="F")


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([[0, 0, 0, 1], [*(side - 1 for side in shape), 1]]).T


def _on_grid_of(volume: Volume, anatomy: Volume) -> np.ndarray:
    source = finite_or_zero(anatomy.frame(0)).astype(np.float32)
    grid = (volume.data.shape[:3], volume.affine)
    image = resample_from_to(nib.Nifti1Image(source, anatomy.affine), grid, order=1, cval=np.nan)
    resampled = np.asarray(image.dataobj)
    if np.isnan(resampled).all():
        raise InputError("the anatomical image does not overlap the scan: register it first")
    return np.nan_to_num(resampled, nan=float(source.min()))
