"""Pictures of one subject: slices at their true aspect, differences, and joint histograms."""

import math
from collections.abc import Mapping
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure

from lowpet.report.style import WIDTH_INCHES, display_name
from lowpet.study.previews import Preview

VIEWS = ("coronal", "sagittal", "transverse")
MOST_COLUMNS = 8
STACK_INCHES = 6
DIFFERENCE_SHARE = 0.2


def images(previews: Mapping[str, Preview]) -> Figure:
    first = next(iter(previews.values()))
    top = first.display_top * _readable(first)[0]
    return _mosaic(previews, "Activity", colours="inferno", norm=PowerNorm(0.7, 0, top))


def differences(previews: Mapping[str, Preview], reference: str) -> Figure:
    truth = previews[reference]
    errors = {
        name: replace(own, **{view: getattr(own, view) - getattr(truth, view) for view in VIEWS})
        for name, own in previews.items()
        if name != reference
    }
    reach = DIFFERENCE_SHARE * truth.display_top * _readable(truth)[0]
    title = f"Image minus {display_name(reference).lower()}"
    return _mosaic(errors, title, colours="RdBu_r", norm=Normalize(-reach, reach))


def joint_histograms(previews: Mapping[str, Preview]) -> Figure:
    rows, columns = _grid(len(previews), most_columns=5)
    side_inches = min(2.7, WIDTH_INCHES / columns)
    figure = Figure(figsize=(side_inches * columns + 0.8, side_inches * rows + 0.5))
    figure.set_layout_engine("constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    counts = LogNorm(1, max(10, *(preview.histogram.max() for preview in previews.values())))
    for axes, (name, preview) in zip(grid, previews.items(), strict=False):
        scale, units = _readable(preview)
        top, intercept = preview.histogram_top * scale, preview.intercept * scale
        extent = (0, top, 0, top)
        shown = axes.imshow(preview.histogram.T, origin="lower", extent=extent, norm=counts)
        axes.plot([0, top], [0, top], color="black", linewidth=0.7, linestyle=":")
        axes.plot([0, top], [intercept, intercept + preview.slope * top], "#d55e00", linewidth=1)
        offset = f"{'+' if intercept >= 0 else '-'} {abs(intercept):.3g}"
        fit = f"y = {preview.slope:.3f} x {offset}\nR² = {preview.r_squared:.3f}"
        axes.text(0.04, 0.97, fit, transform=axes.transAxes, va="top", fontsize=8)
        axes.set(xlim=(0, top), ylim=(0, top), title=display_name(name))
    for axes in grid[len(previews) :]:
        axes.set_visible(False)
    figure.supxlabel(f"Full dose{units}", fontsize="medium")
    figure.supylabel(f"Image{units}", fontsize="medium")
    bar = figure.colorbar(shown, ax=list(grid), label="Voxels", shrink=0.8 / rows, format="%d")
    bar.minorticks_off()
    return figure


def _mosaic(
    previews: Mapping[str, Preview], title: str, *, colours: str, norm: Normalize
) -> Figure:
    """A column of three views for each image. One set of axes in millimetres holds them all."""
    first = next(iter(previews.values()))
    across, depth, length = first.size_mm
    rows, columns = _grid(len(previews), most_columns=MOST_COLUMNS)
    side = max(across, depth)
    gap = 0.03 * side
    sizes = [(across, length), (depth, length), (across, depth)]
    stack = 2 * length + depth + 2 * gap
    inches_per_mm = min((WIDTH_INCHES - 1.4) / (columns * (side + gap)), STACK_INCHES / stack)
    heading = 0.4 / inches_per_mm
    width, height = columns * (side + gap), rows * (heading + stack) + heading
    figure = Figure(figsize=(width * inches_per_mm + 1.4, height * inches_per_mm + 0.1))
    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    scale, units = _readable(first)
    letters_in_a_line = 12 * side * inches_per_mm
    names = [_heading(name, letters_in_a_line) for name in previews]
    longest = max(len(line) for name in names for line in name.splitlines())
    points = 9.5 * min(1, letters_in_a_line / longest)
    for index, (name, preview) in enumerate(zip(names, previews.values(), strict=True)):
        centre = index % columns * (side + gap) + side / 2
        top = index // columns * (heading + stack) + heading
        axes.text(centre, top - heading / 8, name, ha="center", va="bottom", size=points)
        for view, (wide, high) in zip(VIEWS, sizes, strict=True):
            extent = (centre - wide / 2, centre + wide / 2, top + high, top)
            pixels = scale * getattr(preview, view)
            shown = axes.imshow(pixels, colours, norm, extent=extent, interpolation="nearest")
            if index % columns == 0:
                axes.text(-gap, top + high / 2, view, rotation=90, ha="right", va="center", size=8)
            top += high + gap
    _draw_scale_bar(axes, height - heading / 2, room_mm=side)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    shrink = 0.5 / rows
    figure.colorbar(shown, ax=axes, label=title + units, shrink=shrink, pad=0.01, aspect=25)
    return figure


def _heading(name: str, letters_in_a_line: float) -> str:
    name = display_name(name)
    return name if len(name) <= letters_in_a_line else name.replace("_", "_\n", 1)


def _draw_scale_bar(axes: Axes, y: float, *, room_mm: float) -> None:
    decade = 10 ** math.floor(math.log10(0.6 * room_mm))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= 0.6 * room_mm)
    axes.plot([0, length_mm], [y, y], color="black", linewidth=1.5, solid_capstyle="butt")
    axes.text(length_mm, y, f"  {length_mm:g} mm", va="center", size=8)


def _readable(preview: Preview) -> tuple[float, str]:
    """A factor for the voxels, and the words for their unit after it."""
    if preview.units == "Bq/mL":
        return 1e-3, ", kBq/mL"
    return 1.0, f", {preview.units}" if preview.units else ""


def _grid(count: int, *, most_columns: int) -> tuple[int, int]:
    rows = math.ceil(count / most_columns)
    return rows, math.ceil(count / rows)
