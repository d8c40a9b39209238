"""A picture of a scan before and after denoising, to check that only noise was removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import EngFormatter
from nibabel.affines import apply_affine

from lowpet.inference.curves_picture import draw_curves, frame_title, shown_frames
from lowpet.metrics.removed import removed_in_sd
from lowpet.metrics.volumes import mean_over_time
from lowpet_data.body import body_mask
from lowpet_data.boxes import Box, bounding_box
from lowpet_data.orientation import canonical_spacing_mm, to_canonical
from lowpet_data.volume import Volume, finite_or_zero

_VIEWS = {"Coronal": 1, "Sagittal": 0, "Transverse": 2}
_TITLES = ("Before", "After", "Removed")
_SPOT_SIGMA_VOXELS = 1.4
_PANEL_INCHES = 1.9
_WIDTH_INCHES = 8.4 * _PANEL_INCHES
_CURVES_INCHES = 3.2


@dataclass(frozen=True, eq=False)
class BeforeAfter:
    """One frame's body, turned to RAS. `spot` is the voxel where most was removed for the noise
    there, and `spot_mm` is its place in the scan's RAS millimetres."""

    before: np.ndarray
    after: np.ndarray
    body: np.ndarray
    spacing_mm: np.ndarray
    spot: tuple[int, ...]
    spot_mm: np.ndarray
    units: str

    @classmethod
    def of(cls, before: Volume, after: Volume, frame: int, box: Box | None = None) -> Self:
        noisy, clean = (_turned(scan.frame(frame), scan) for scan in (before, after))
        body = body_mask(clean)
        box = box or _around(body)
        noisy, clean, body = noisy[box], clean[box], body[box]
        body |= not body.any()
        spacing = canonical_spacing_mm(before.affine)
        sigmas = _SPOT_SIGMA_VOXELS * np.median(spacing) / spacing
        scores = removed_in_sd(noisy - clean, body, sigmas)
        spot = tuple(map(int, np.unravel_index(scores.argmax(), scores.shape)))
        shape = before.data.shape[:3]
        indices = np.broadcast_arrays(*np.indices(shape, sparse=True))
        stored = [to_canonical(index, before.affine)[box][spot] for index in indices]
        spot_mm = apply_affine(before.affine, stored)
        return cls(noisy, clean, body, spacing, spot, spot_mm, before.units)

    def scales(self) -> tuple[ScalarMappable, ScalarMappable]:
        """For the activity and for what was removed. Each is linear through ordinary tissue and
        logarithmic above it, up to the highest voxel, so that nothing saturates."""
        top = float(max(self.before.max(), self.after.max(), 0)) or 1
        tissue = max(float(np.median(self.after[self.body])), 1e-4 * top)
        removed = np.abs(self.before - self.after)
        most = float(removed.max()) or top
        noise = max(float(np.percentile(removed[self.body], 90)), 1e-3 * most)
        return (
            ScalarMappable(AsinhNorm(1.5 * tissue, vmin=0, vmax=top), "gray_r"),
            ScalarMappable(AsinhNorm(noise, vmin=-most, vmax=most), "RdBu_r"),
        )

    @property
    def row_heights(self) -> np.ndarray:
        """Of the three views, in panel widths."""
        width, depth, length = self.spacing_mm * self.body.shape
        return np.clip([length / width, length / width, depth / width], 0.4, 2.2)


def _turned(image: np.ndarray, scan: Volume) -> np.ndarray:
    return finite_or_zero(to_canonical(image, scan.affine))


def _around(body: np.ndarray) -> Box:
    return bounding_box(body | (not body.any()), 4)


def write_qc_picture(before: Volume, after: Volume, file: Path) -> None:
    qc_figure(before, after).savefig(file, dpi=100)


def qc_figure(before: Volume, after: Volume) -> Figure:
    """A dynamic scan gets its curves, and then an early, a middle and a late frame."""
    frames, box = shown_frames(after), None
    if after.frame_count > 1:  # a short frame's own box would take in the specks in its air
        box = _around(body_mask(_turned(mean_over_time(after), after)))
    pairs = [BeforeAfter.of(before, after, index, box) for index in frames]
    heights = [1.5 + _PANEL_INCHES * pair.row_heights.sum() for pair in pairs]
    if before.frame_count == 1:
        figure = Figure(figsize=(_WIDTH_INCHES, heights[0]), layout="constrained")
        draw_frame(figure, pairs[0])
        return figure
    figure = Figure(figsize=(_WIDTH_INCHES, _CURVES_INCHES + sum(heights)), layout="constrained")
    ratios = [_CURVES_INCHES, *heights]
    top, *rows = figure.subfigures(len(ratios), height_ratios=ratios, squeeze=False)[:, 0]
    draw_curves(top, before, after, frames)
    for row, index, pair in zip(rows, frames, pairs, strict=True):
        row.suptitle(frame_title(before, index), fontsize=15, fontweight="bold")
        draw_frame(row, pair)
    return figure


def draw_frame(figure: Figure | SubFigure, pair: BeforeAfter) -> None:
    """Three views each of the projections, of the centre, and of where most was removed."""
    parts = figure.subfigures(1, 3, width_ratios=[2.15, 3.2, 3.2], wspace=0.04, squeeze=False)[0]
    place = ", ".join(f"{value:.1f}" for value in pair.spot_mm)
    titles = "Maximum projections", "Through the centre", f"Most removed, at RAS {place} mm"
    profiles = [pair.body.sum(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    centre = [round(float(np.average(np.arange(len(each)), weights=each))) for each in profiles]
    activity, removed = pair.scales()
    for part, title, through in zip(parts, titles, (None, centre, pair.spot), strict=True):
        part.suptitle(title, fontweight="bold")
        grid = part.subplots(3, 3 if through else 2, height_ratios=pair.row_heights)
        for row, (view, axis) in zip(grid, _VIEWS.items(), strict=True):
            first, second = (
                (image.take(through[axis], axis) if through else image.max(axis)).T
                for image in (pair.before, pair.after)
            )
            across, up = np.delete(pair.spacing_mm, axis)
            style = {"origin": "lower", "aspect": up / across, "interpolation": "nearest"}
            planes = (first, activity), (second, activity), (first - second, removed)
            for panel, (plane, scale) in zip(row, planes, strict=False):
                panel.imshow(plane, cmap=scale.cmap, norm=scale.norm, **style)
                panel.set(xticks=[], yticks=[])
                if through is not centre:
                    ring = {"s": 300, "fc": "none", "ec": "tab:orange", "lw": 1.2}
                    panel.scatter(*np.delete(pair.spot, axis), **ring)
            row[0].set_ylabel("" if through else view)
        for panel, name in zip(grid[0], _TITLES, strict=False):
            panel.set_title(name)
        _colour_bar(part, activity, grid[:, :2].ravel().tolist(), pair.units, ticks=5)
        if through:
            _colour_bar(part, removed, grid[:, 2].tolist(), pair.units, ticks=3)


def _colour_bar(
    part: SubFigure, scale: ScalarMappable, panels: Sequence[Axes], units: str, *, ticks: int
) -> None:
    places = cast(AsinhNorm, scale.norm).inverse(np.linspace(0, 1, ticks))
    bar = part.colorbar(scale, ax=panels, location="bottom", aspect=4 * len(panels), pad=0.02)
    labels = [_short(float(f"{place:.2g}")) for place in places]
    bar.set_ticks(places.tolist(), labels=labels, fontsize=8)
    bar.minorticks_off()
    bar.set_label(units, parse_math=False)


def _short(value: float) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 1000 else f"{value:g}"
