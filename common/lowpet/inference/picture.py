"""A picture of a scan before and after denoising, to check that only noise was removed."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lowpet.inference.regions import body_box
from lowpet_data.body import body_mask
from lowpet_data.orientation import canonical_spacing_mm, to_canonical
from lowpet_data.volume import Volume, finite_or_zero

_VIEWS = {"Coronal": 1, "Sagittal": 0, "Transverse": 2}


def write_qc_picture(before: Volume, after: Volume, file: Path) -> None:
    """Three planes through the centre of the activity, of the last frame, at the true aspect."""
    noisy, clean = (
        finite_or_zero(to_canonical(scan.frame(scan.frame_count - 1), scan.affine))
        for scan in (before, after)
    )
    if clean.max() > 0:
        box = body_box(clean)
        noisy, clean = noisy[box], clean[box]
    body = body_mask(clean)
    top = (float(np.percentile(clean[body], 97)) if body.any() else 0) or 1
    spacing = canonical_spacing_mm(before.affine)
    width, depth, length = spacing * clean.shape
    heights = np.clip([length / width, length / width, depth / width], 0.3, 1.5)
    figure = Figure(figsize=(8, 1.3 + 2.4 * heights.sum()), layout="constrained")
    grid = figure.subplots(3, 3, height_ratios=heights)
    for row, (view, axis) in zip(grid, _VIEWS.items(), strict=True):
        profile = body.sum(axis=tuple({0, 1, 2} - {axis})) + 1e-9
        index = round(float(np.average(np.arange(len(profile)), weights=profile)))
        across, up = np.delete(spacing, axis)
        first, second = (image.take(index, axis).T for image in (noisy, clean))
        style = {"origin": "lower", "aspect": up / across, "interpolation": "nearest"}
        for panel, plane in zip(row, (first, second), strict=False):
            activity = panel.imshow(plane, cmap="gray_r", vmin=0, vmax=top, **style)
        removed = row[2].imshow(first - second, cmap="RdBu_r", vmin=-top / 2, vmax=top / 2, **style)
        row[0].set_ylabel(view)
    for panel in grid.flat:
        panel.set(xticks=[], yticks=[])
    for panel, title in zip(grid[0], ("Before", "After", "Removed"), strict=True):
        panel.set_title(title)
    for colours, panels in ((activity, grid[:, :2]), (removed, grid[:, 2])):
        style = {"location": "bottom", "aspect": 12 * panels.ndim, "pad": 0.02}
        bar = figure.colorbar(colours, ax=panels, ticks=MaxNLocator(2 * panels.ndim), **style)
        bar.set_label(before.units, parse_math=False)
    figure.savefig(file, dpi=100)
