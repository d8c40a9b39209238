"""The steps from a scan's frames, by way of a few denoised anchors, back to every frame."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowpet.frames.anchors import MAX_ANCHORS, Anchors
from lowpet.frames.body_frames import BodyFrames
from lowpet.frames.denoised_anchors import Denoise, DenoisedAnchors
from lowpet.frames.noise import FrameNoise, samples
from lowpet_data.boxes import Box
from lowpet_data.errors import InputError

# Takes a frame's number, its image and any standard deviation as [channel, x, y, z], and their box.
Put = Callable[[int, np.ndarray, Box], None]

# With fewer, the frames' covariance says more of chance than of the scan.
LEAST_VOXELS_PER_FRAME = 100


@dataclass(frozen=True)
class JointFrames:
    """Denoises all the frames of a scan together. It needs neither their times nor a kinetic model.

    The method for single images runs on `anchors` mixtures of the frames, or on more if the scan
    holds more that stands out of the noise, and on one or two of their sums. Each frame is mixed
    back from those and checked against its own voxels. One that does not fit is denoised alone.
    """

    anchors: int = 7

    def __post_init__(self) -> None:
        if not (isinstance(self.anchors, int) and 1 <= self.anchors <= MAX_ANCHORS):
            raise InputError(f"anchors must be from 1 to {MAX_ANCHORS}, not {self.anchors}")

    def __call__(self, scan: np.ndarray, denoise: Denoise, put: Put) -> Generator[Any, None, None]:
        """`put` each frame of [x, y, z, frame] that gains from the others, and leave the rest."""
        frames = BodyFrames(scan)
        if not (planned := self._plan(frames)):
            return
        anchors, noise, members = planned
        denoised = yield from DenoisedAnchors.of(anchors, noise, members, denoise)
        # A frame that took no part is mixed as the nearest one that did.
        like = np.abs(np.subtract.outer(frames.numbers, members.numbers)).argmin(1).tolist()
        fitting = [index for index, frame in enumerate(frames) if denoised.fit(like[index], frame)]
        if 2 * len(fitting) < len(frames):  # the anchors then mix unrelated images
            return
        for index in fitting:
            if (result := denoised.frame(like[index], frames[index])) is not None:
                put(frames.numbers[index], (result * frames.scales[index]).numpy(), frames.box)

    def _plan(self, frames: BodyFrames) -> tuple[Anchors, FrameNoise, BodyFrames] | None:
        """For the frames that are more than a few specks.

        Specks can be thousands of times the mean, so the least share of them spoils another frame.
        """
        while len(frames) > 1 and frames[0].numel() >= LEAST_VOXELS_PER_FRAME * len(frames):
            detail, smoothed = samples(frames)
            noise = FrameNoise.of(detail, smoothed)
            if not noise.specks:
                return Anchors.of(noise, smoothed, self.anchors), noise, frames
            del detail, smoothed
            frames = frames.without(noise.specks)
        return None
