"""A dynamic scan's curves before and after denoising, in regions that need no labels."""

import numpy as np
import scipy
from matplotlib.figure import SubFigure
from nibabel.affines import apply_affine

from lowpet.metrics.curves import region_curves
from lowpet_data.body import body_mask
from lowpet_data.volume import Volume, finite_or_zero

_SPOT_SIDE = 3


def shown_frames(scan: Volume) -> list[int]:
    """An early, a middle and a late frame. The early one is the first after the tracer arrives."""
    count = scan.frame_count
    totals = np.array([finite_or_zero(scan.frame(n)).sum(dtype=float) for n in range(count)])
    third = totals[: max(count // 3, 1)]
    return sorted({int(np.argmax(third >= third.max() / 2)), count // 2, count - 1})


def frame_title(scan: Volume, index: int) -> str:
    title = f"{'Gate' if scan.gates else 'Frame'} {index + 1} of {scan.frame_count}"
    if not _is_timed(scan):
        return title
    frame = scan.frames[index]
    return f"{title}, {frame.start_s:g} to {frame.start_s + frame.duration_s:g} s"


def curve_regions(after: Volume, frames: list[int]) -> dict[str, np.ndarray]:
    """The body; the hottest place early and late, which often are blood and a lesion; and a place
    of typical activity. Each place is 3 x 3 x 3 voxels."""
    early, late = (finite_or_zero(after.frame(index)) for index in (frames[0], frames[-1]))
    body = body_mask(late) | body_mask(early)
    body |= not body.any()
    early, late = (scipy.ndimage.uniform_filter(each, _SPOT_SIDE) for each in (early, late))
    depth = scipy.ndimage.uniform_filter(np.float32(body), 9, mode="constant")
    deep = depth >= 0.95 * depth.max()
    typical = np.where(deep, -np.abs(late - np.median(late[deep])), -np.inf)
    regions = {"Whole body": body}
    for name, score in {"Hottest early": early, "Hottest late": late, "Typical": typical}.items():
        centre = np.unravel_index(score.argmax(), score.shape)
        spot = np.zeros(body.shape, bool)
        spot[*(slice(max(n - _SPOT_SIDE // 2, 0), n + _SPOT_SIDE // 2 + 1) for n in centre)] = True
        place = ", ".join(f"{value:.1f}" for value in apply_affine(after.affine, centre))
        regions[f"{name}, at RAS {place} mm"] = spot
    return regions


def draw_curves(figure: SubFigure, before: Volume, after: Volume, frames: list[int]) -> None:
    regions, is_timed = curve_regions(after, frames), _is_timed(before)
    places = np.arange(1.0, before.frame_count + 1)
    if is_timed:
        places = np.array([frame.start_s + frame.duration_s / 2 for frame in before.frames]) / 60
    panels = figure.subplots(1, len(regions))
    for panel, (title, region) in zip(panels, regions.items(), strict=True):
        noisy, clean = (region_curves(scan, region.astype(np.int8))[0] for scan in (before, after))
        panel.plot(places, noisy, "o", color="0.45", fillstyle="none", label="Before")
        panel.plot(places, clean, ".-", color="tab:blue", label="After")
        panel.set_title(title, fontsize=10)
        panel.set_xlabel("Minutes" if is_timed else "Gate" if before.gates else "Frame")
        if is_timed and 0 < 30 * places[0] < places[-1]:  # or the bolus would fill a few pixels
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
    panels[0].set_ylabel(before.units, parse_math=False)
    panels[0].legend()


def _is_timed(scan: Volume) -> bool:
    starts = [frame.start_s for frame in scan.frames]
    return not scan.gates and len(starts) > 1 and bool((np.diff(starts) > 0).all())
