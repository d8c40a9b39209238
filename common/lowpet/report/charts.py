"""Charts of the scores: the ranking, error against dose, subjects, and gain over the input."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lowpet.report.style import add_legend, label, method_colours, new_figure, percent
from lowpet.study.findings import Findings
from lowpet.study.results import LOW_DOSE


def error_against_dose(findings: Findings) -> Figure:
    results, figure = findings.results, new_figure(3.2)
    axes = figure.subplots()
    colours, error, fractions = method_colours(results.methods), results.error, results.fractions
    for method in findings.ranking.index[::-1]:
        table = findings.summary.xs(method, level="method")
        axes.plot(table[error], "o-", color=colours[method], label=label(method))
    limits = [findings.error_limit(fraction) for fraction in fractions]
    edges = [fractions[0] / 1.15, *fractions, fractions[-1] * 1.15]
    name = "Full dose" if findings.tolerance.error is None else "Limit"
    axes.plot(edges, [limits[0], *limits, limits[-1]], "k--", linewidth=1, label=name)
    axes.set(xscale="log", xlabel="Share of the full counts", ylabel="NRMSE")
    ticks = fractions if len(fractions) <= 6 else np.geomspace(edges[1], edges[-2], 5).round(3)
    axes.set_xticks(ticks, map(percent, ticks))
    axes.minorticks_off()
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, None))
    axes.grid(axis="y")
    add_legend(figure)
    return figure


def ranking(findings: Findings) -> Figure:
    table, colours = findings.ranking, method_colours(findings.results.methods)
    figure, axes = _row_for_each(table.index)
    axes.barh(
        range(len(table)),
        table[findings.results.error],
        xerr=table["error_ci95"].fillna(0),
        color=[colours[method] for method in table.index],
        height=0.3,
        error_kw={"linewidth": 1},
    )
    axes.set(xlim=(0, None), xlabel="NRMSE, mean over all doses")
    return figure


def per_subject(findings: Findings, fraction: float) -> Figure:
    """Subjects go by number, so that a figure can be shared without their names."""
    results, figure = findings.results, new_figure(2.8)
    axes = figure.subplots()
    numbers = {subject: number for number, subject in enumerate(results.subjects, start=1)}
    scans = results.scans[results.scans["fraction"] == fraction]
    colours = method_colours(results.methods)
    methods = findings.ranking.index[::-1]
    for method, shift in zip(methods, np.linspace(-0.15, 0.15, len(methods)), strict=True):
        errors = scans[scans["method"] == method].groupby("subject")[results.error]
        means = errors.mean()
        places, spread = means.index.map(numbers) + shift, errors.std().fillna(0)
        name = label(method)
        axes.errorbar(places, means, spread, fmt="o", ms=5, color=colours[method], label=name)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.set(xlim=(0.5, len(numbers) + 0.5), ylim=(0, None), xlabel="Subject", ylabel="NRMSE")
    axes.grid(axis="y")
    add_legend(figure)
    return figure


def gain_boxes(findings: Findings, fraction: float) -> Iterator[Figure]:
    results, methods = findings.results, findings.ranking.index.drop(LOW_DOSE)
    scores, colours = findings.by_subject.xs(fraction), method_colours(results.methods)
    titles = {"psnr": "PSNR gained over the input, dB", "ssim": "SSIM gained over the input"}
    for metric, title in titles.items():
        figure, axes = _row_for_each(methods)
        column = scores[f"{metric}_{results.truth}"]
        for row, method in enumerate(methods):
            gains = (column[method] - column[LOW_DOSE]).to_numpy()
            gains, colour = gains[np.isfinite(gains)], colours[method]
            box = axes.boxplot(
                gains, positions=[row], widths=0.3, orientation="horizontal", manage_ticks=False
            )
            for line in itertools.chain(*box.values()):
                line.set(color=colour, marker="")
            axes.plot(gains, np.full(len(gains), row), "o", ms=3.5, alpha=0.6, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlabel=title)
        yield figure


def _row_for_each(methods: Sequence[str]) -> tuple[Figure, Axes]:
    """Each name stands above its row, where its length takes no room from the chart."""
    figure = new_figure(0.7 + 0.48 * len(methods))
    axes = figure.subplots()
    for row, method in enumerate(methods):
        name, ground = label(method, letters=52, lines=1), {"color": "white", "pad": 0}
        where = axes.get_yaxis_transform()
        axes.text(0.01, row - 0.25, name, transform=where, bbox=ground, in_layout=False)
    axes.set(yticks=[], ylim=(len(methods) - 0.6, -0.7))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure, axes
