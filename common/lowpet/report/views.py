"""Pictures of one subject: slices at their true aspect, differences, and joint histograms."""

import math
from collections.abc import Mapping
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure

from lowpet.report.style import WIDTH_INCHES, display_name, label, new_figure
from lowpet.study.previews import Preview

VIEWS = ("coronal", "sagittal", "transverse")
MOST_IN_A_FIGURE = 4
STACK_INCHES = 6
DIFFERENCE_SHARE = 0.2
Previews = Mapping[str, Preview]


def images(previews: Previews) -> list[Figure]:
    first = next(iter(previews.values()))
    top = first.display_top * _readable(first)[0]
    return _mosaics(previews, "Activity", "inferno", PowerNorm(0.7, 0, top))


def differences(previews: Previews, reference: str) -> list[Figure]:
    truth = previews[reference]
    errors = {
        name: replace(own, **{view: getattr(own, view) - getattr(truth, view) for view in VIEWS})
        for name, own in previews.items()
        if name != reference
    }
    reach = DIFFERENCE_SHARE * truth.display_top * _readable(truth)[0]
    title = f"Image minus {display_name(reference).lower()}"
    return _mosaics(errors, title, "RdBu_r", Normalize(-reach, reach))


def histograms(previews: Previews) -> list[Figure]:
    counts = LogNorm(1, max(10, *(preview.histogram.max() for preview in previews.values())))
    return [_histograms(part, counts) for part in _parts(previews, 2)]


def _parts(previews: Previews, size: int) -> list[Previews]:
    items = list(previews.items())
    return [dict(items[start : start + size]) for start in range(0, len(items), size)]


def _histograms(previews: Previews, counts: LogNorm) -> Figure:
    figure = new_figure(2.6)
    pair = figure.subplots(1, 2, sharex=True, sharey=True)
    pair[1].set_visible(len(previews) > 1)
    for axes, (name, preview) in zip(pair, previews.items(), strict=False):
        scale, units = _readable(preview)
        top, intercept = preview.histogram_top * scale, preview.intercept * scale
        extent = (0, top, 0, top)
        shown = axes.imshow(preview.histogram.T, origin="lower", extent=extent, norm=counts)
        axes.plot([0, top], [0, top], color="black", linewidth=0.7, linestyle=":")
        axes.plot([0, top], [intercept, intercept + preview.slope * top], "#d55e00", linewidth=1)
        offset = f"{'+' if intercept >= 0 else '-'} {abs(intercept):.3g}"
        fit = f"y = {preview.slope:.3f} x {offset}\nR² = {preview.r_squared:.3f}"
        axes.text(0.04, 0.97, fit, transform=axes.transAxes, va="top", fontsize=8)
        axes.set(xlim=(0, top), ylim=(0, top), xlabel=f"Full dose{units}")
        axes.set_title(label(name, letters=22, lines=2), fontsize=9)
    pair[0].set_ylabel(f"Image{units}")
    figure.colorbar(shown, ax=list(pair), label="Voxels", shrink=0.7, format="%d").minorticks_off()
    return figure


def _mosaics(previews: Previews, title: str, colours: str, norm: Normalize) -> list[Figure]:
    columns = math.ceil(len(previews) / math.ceil(len(previews) / MOST_IN_A_FIGURE))
    return [_mosaic(part, columns, title, colours, norm) for part in _parts(previews, columns)]


def _mosaic(previews: Previews, columns: int, title: str, colours: str, norm: Normalize) -> Figure:
    """A column of three views for each image. One set of axes in millimetres holds them all."""
    first = next(iter(previews.values()))
    across, depth, length = first.size_mm
    side = max(across, depth)
    gap = 0.03 * side
    sizes = [(across, length), (depth, length), (across, depth)]
    width, stack = columns * (side + gap), 2 * length + depth + 3 * gap
    inches_per_mm = min((WIDTH_INCHES - 0.3) / width, STACK_INCHES / stack)
    heading = 0.5 / inches_per_mm
    figure = new_figure((stack + 1.5 * heading) * inches_per_mm + 0.7)
    axes = figure.subplots()
    scale, units = _readable(first)
    for index, (name, preview) in enumerate(previews.items()):
        centre, top = index * (side + gap) + side / 2, 0.0
        words = label(name, letters=max(6, round(12 * side * inches_per_mm)))
        axes.text(centre, -gap, words, ha="center", va="bottom", size=9, in_layout=False)
        for view, (wide, high) in zip(VIEWS, sizes, strict=True):
            extent = (centre - wide / 2, centre + wide / 2, top + high, top)
            pixels = scale * getattr(preview, view)
            shown = axes.imshow(pixels, colours, norm, extent=extent, interpolation="nearest")
            if index == 0:
                axes.text(-gap, top + high / 2, view, rotation=90, ha="right", va="center", size=8)
            top += high + gap
    _draw_scale_bar(axes, stack + heading / 4, room_mm=side)
    axes.set(xlim=(0, width), ylim=(stack + heading / 2, -heading))
    axes.set_axis_off()
    figure.colorbar(shown, ax=axes, label=title + units, location="bottom", shrink=0.7, pad=0.01)
    return figure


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
