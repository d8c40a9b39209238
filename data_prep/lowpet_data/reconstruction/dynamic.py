"""From the sinograms of time frames to 4D images."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from lowpet_data.listmode import ListMode, Shares, doses_of
from lowpet_data.reconstruction.acquisition import Acquisition, Bed, live_seconds
from lowpet_data.reconstruction.framing import frame_events
from lowpet_data.reconstruction.listmode_files import acquisition_of
from lowpet_data.reconstruction.scans import Reconstruction
from lowpet_data.reconstruction.settings import Corrections, Settings
from lowpet_data.reconstruction.stated_randoms import stated_randoms
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Frame, Volume


def reconstruct_framed_scan(
    scan: ListMode,
    scanner: Scanner,
    frames: Sequence[Frame],
    shares: Sequence[Shares],
    settings: Settings,
    corrections: Corrections,
    *,
    weight_kg: float | None = None,
) -> tuple[Acquisition, list[Volume]]:
    """What the frames hold in all, and a 4D image for each of `doses_of(shares)`."""
    events = frame_events(scan, scanner, frames, shares)
    whole = acquisition_of([scan], scanner, [events.total()[None]], weight_kg=weight_kg)
    (bed,) = whole.beds
    if stated := stated_randoms(scan, scanner):
        framed_s = frames[-1].start_s + frames[-1].duration_s
        delayeds = stated.given_to(replace(bed, duration_s=framed_s), (), 0).delayeds
        whole = replace(whole, beds=(replace(bed, delayeds=delayeds),))

    def bed_of(index: int) -> Bed:
        prompts, delayeds = zip(*events.counts(index), strict=True)
        times_s = frames[index].duration_s, frames[index].start_s
        frame = Bed(prompts, delayeds if bed.delayeds else None, *times_s, bed.position_mm)
        return stated.given_to(frame, shares, frame.start_s) if stated else frame

    fractions = [whole.fractions[0] * dose.fraction for dose in doses_of(shares)]
    return whole, reconstruct_frames(whole, frames, bed_of, fractions, settings, corrections)


def reconstruct_frames(
    whole: Acquisition,
    frames: Sequence[Frame],
    bed_of: Callable[[int], Bed],
    fractions: Sequence[float],
    settings: Settings,
    corrections: Corrections,
) -> list[Volume]:
    """One 4D image for each of `fractions`, with every frame corrected for decay to time 0.

    `whole` is the one bed over all frames, and `bed_of(n)` is frame n with a sinogram for each
    fraction. The body's outline comes from `whole`, since an early frame shows only vessels; so all
    frames share one attenuation and sensitivity. Randoms and scatter are each frame's own.
    """
    reconstruction = Reconstruction(whole, settings, corrections)
    estimation = reconstruction.estimation
    body, model = reconstruction.body_and_model(estimation.with_randoms(0), last=True)
    images = [np.zeros((*model.grid.shape, len(frames)), np.float32, "F") for _ in fractions]
    for index in tqdm(range(len(frames)), "reconstructing", leave=False, disable=None):
        bed = bed_of(index)
        # Both algorithms scale with the counts, so the whole scan's model serves a part of it.
        seconds = live_seconds(bed.start_s, bed.duration_s, estimation.half_life_s)
        for scan, image in enumerate(images):
            if bed.prompts[scan].any():
                counts = estimation.with_randoms(scan, [bed])
                image[..., index] = reconstruction.image(counts, body, model)
                image[..., index] *= estimation.seconds[0] / seconds
    rough = reconstruction.is_rough(body)
    volumes = reconstruction.labelled(images, fractions, rough_attenuation=rough)
    return [replace(volume, frames=tuple(frames)) for volume in volumes]
