"""The regions of an analysis, drawn on the image."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from lowpet_data.nema.regions import Analysis, Cylinder, lattice, midpoints

_PIXELS = 240
_SAME_SLICE_MM = 5


def draw_regions(analysis: Analysis, path: Path, *, shaded_as: Analysis | None = None) -> None:
    """Slices across the phantom's axis, and a projection along it, on `shaded_as`'s grey scale."""
    view, half_mm = analysis.view, analysis.width_mm / 2
    across = midpoints(analysis.width_mm, _PIXELS)
    points = lattice(across, across, list(analysis.slices_mm.values()))
    slices, top = view.interpolated(points), (shaded_as or analysis).view.interpolated(points).max()
    style = {"cmap": "gray_r", "origin": "lower", "vmin": 0, "vmax": 1.1 * top}
    figure = Figure(figsize=(4 * len(analysis.slices_mm) + 4, 4.6), layout="constrained")
    figure.suptitle(f"NEMA {analysis.phantom}, in the phantom's own axes (mm)")
    *panels, side = figure.subplots(1, len(analysis.slices_mm) + 1)
    for index, (title, height_mm) in enumerate(analysis.slices_mm.items()):
        panels[index].imshow(slices[:, :, index].T, extent=(-half_mm, half_mm) * 2, **style)
        panels[index].set_title(title)
        for region in analysis.regions:
            if abs(region.centre_mm[2] - height_mm) <= max(region.length_mm / 2, _SAME_SLICE_MM):
                _circle(panels[index], region)

    ends_mm = [r.centre_mm[2] + end * r.length_mm / 2 for r in analysis.regions for end in (-1, 1)]
    low, high = min(ends_mm) - half_mm / 2, max(ends_mm) + half_mm / 2
    block = view.interpolated(
        lattice(across[::2], across[::4], np.linspace(low, high, _PIXELS // 2))
    )
    side.imshow(block.max(axis=1).T, extent=(-half_mm, half_mm, low, high), **style)
    side.set_title("from the side, maximum projection")
    for region in analysis.regions:
        x, _, z = region.centre_mm
        corner = x - region.diameter_mm / 2, z - region.length_mm / 2
        side.add_patch(
            Rectangle(corner, region.diameter_mm, region.length_mm, fill=False, ec=_colour(region))
        )
    figure.savefig(path, dpi=100)


def _circle(panel: Axes, region: Cylinder) -> None:
    x, y, _ = region.centre_mm
    panel.add_patch(Circle((x, y), region.diameter_mm / 2, fill=False, ec=_colour(region)))
    if region.name != "background":
        backing = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 0.5}
        top = y + 0.55 * region.diameter_mm
        panel.text(x, top, region.name, bbox=backing, c=_colour(region), ha="center", va="bottom")


def _colour(region: Cylinder) -> str:
    return "tab:blue" if region.name == "background" else "tab:red"
