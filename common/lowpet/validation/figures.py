"""Charts of what is kept, and pictures of the worst cases."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lowpet.report.style import GREY, add_legend, label, method_colours, new_figure
from lowpet.validation.findings import Findings
from lowpet.validation.lesions import FAINT_SNR
from lowpet.validation.running import Results
from lowpet.validation.trial import INPUT, KEPT, Case

_SNR_TICKS = (1, 2, 5, 10, 20, 50, 100)
_SNR_EDGES = 5 * 2 ** np.arange(-6, 12, 0.5)
_FEWEST_IN_A_BIN = 4


def all_figures(findings: Findings, results: Results) -> Iterator[tuple[str, list[Figure]]]:
    """A method's pictures go by its number, since its name can be any text."""
    treated = [method for method in findings.methods if method != INPUT]
    colours = {INPUT: GREY} | method_colours(treated)
    yield "recovery", [_against_size(findings, colours), _against_snr(findings, colours)]
    for number, method in enumerate(treated, start=1):
        yield f"method_{number}_lesions", list(map(_case, results.worst_lesions[method]))
        yield f"method_{number}_spots", list(map(_case, results.worst_spots[method]))


def _against_size(findings: Findings, colours: dict[str, str]) -> Figure:
    figure, contrast = new_figure(3.2), findings.main_contrast
    axes = figure.subplots()
    for method, colour in colours.items():
        rows = findings.at(method, contrast)
        _draw(axes, rows, "diameter_mm", rows["diameter_mm"], colour, method)
    sizes = sorted(findings.fixed["diameter_mm"].unique())
    _finish(figure, axes, sizes, f"Diameter at {contrast:g}:1, mm")
    return figure


def _against_snr(findings: Findings, colours: dict[str, str]) -> Figure:
    figure = new_figure(3.2)
    axes = figure.subplots()
    axes.axvspan(*FAINT_SNR, color="#fef3c7", zorder=0)
    for method, colour in colours.items():
        rows = findings.lesions[findings.lesions["method"] == method]
        _draw(axes, rows, "snr", np.digitize(rows["snr"], _SNR_EDGES), colour, method)
    low, high = findings.lesions["snr"].agg(["min", "max"])
    ticks = [tick for tick in _SNR_TICKS if min(low, 5) <= tick <= max(high, 10)]
    _finish(figure, axes, ticks, "Signal-to-noise ratio (faint lesions are shaded)")
    return figure


def _draw(axes: Axes, rows: pd.DataFrame, x: str, bins: object, colour: str, method: str) -> None:
    grouped = rows.groupby(bins)[[x, "recovery"]]
    medians = grouped.median()[grouped.size() >= _FEWEST_IN_A_BIN]
    axes.plot(rows[x], rows["recovery"].clip(-0.1, 1.3), ".", color=colour, alpha=0.3, ms=3)
    axes.plot(medians[x], medians["recovery"], "o-", color=colour, ms=4, label=label(method))


def _finish(figure: Figure, axes: Axes, ticks: list, name: str) -> None:
    axes.axhline(KEPT, color="black", linestyle="--", linewidth=1)
    axes.set(xscale="log", xlabel=name, ylabel="Recovery", ylim=(-0.13, 1.33))
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(axis="y")
    add_legend(figure)


def _case(case: Case) -> Figure:
    top = float(max(np.percentile(case.before, 99), case.after.max(), 1e-30))
    grey = {"cmap": "gray_r", "vmin": 0, "vmax": top}
    panels = {"Before": (case.before, grey), "After": (case.after, grey)}
    if case.added is None or case.kept is None:
        removed = case.before - case.after
        most = float(np.abs(removed).max())
        panels["Removed"] = removed, {"cmap": "RdBu_r", "vmin": -most, "vmax": most}
    else:
        own = grey | {"vmax": float(case.added.max())}
        panels |= {"Lesion added": (case.added, own), "Lesion kept": (case.kept, own)}
    figure = new_figure(0.6 + 4.8 / len(panels))
    figure.suptitle(case.caption, fontsize=10)
    for axes, (name, (plane, style)) in zip(
        figure.subplots(1, len(panels)), panels.items(), strict=True
    ):
        axes.imshow(plane.T, origin="lower", aspect=case.aspect, interpolation="nearest", **style)
        axes.set(xticks=[], yticks=[], xlabel=name)
        if case.added is not None and name in ("Before", "After"):
            centre = np.unravel_index(case.added.argmax(), plane.shape)
            axes.scatter(*centre, s=900, fc="none", ec="tab:orange", lw=0.8)
        axes.spines[:].set(visible=True, color=GREY)
    return figure
