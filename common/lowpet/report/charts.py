"""Charts of the scores: the ranking, error against dose, subjects, and gain over the input."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lowpet.report.style import WIDTH_INCHES, display_name, method_colours, percent
from lowpet.study.findings import Findings
from lowpet.study.results import LOW_DOSE


def error_against_dose(findings: Findings) -> Figure:
    results = findings.results
    figure = _figure(height_inches=max(3.6, 1 + 0.27 * len(results.methods)))
    ranking_axes, dose_axes = figure.subplots(1, 2, width_ratios=[2, 3])
    _draw_ranking(ranking_axes, findings)
    colours, error, fractions = method_colours(results.methods), results.error, results.fractions
    for method in findings.ranking.index[::-1]:
        table = findings.summary.xs(method, level="method")
        dose_axes.plot(table[error], "o-", color=colours[method], label=display_name(method))
    limits = [findings.error_limit(fraction) for fraction in fractions]
    edges = [fractions[0] / 1.15, *fractions, fractions[-1] * 1.15]
    name = "Full dose" if findings.tolerance.error is None else "Tolerance"
    dose_axes.plot(edges, [limits[0], *limits, limits[-1]], "k--", linewidth=1, label=name)
    dose_axes.set(xscale="log", xlabel="Share of the full counts", ylabel=_error_name(findings))
    ticks = (
        fractions if len(fractions) <= 6 else np.geomspace(fractions[0], fractions[-1], 5).round(3)
    )
    dose_axes.set_xticks(ticks, map(percent, ticks))
    dose_axes.minorticks_off()
    dose_axes.set(xlim=(edges[0], edges[-1]), ylim=(0, None), title="Error against dose")
    dose_axes.grid(axis="y")
    figure.legend(loc="outside right center")
    return figure


def per_subject(findings: Findings, fraction: float) -> Figure:
    """Subjects go by number, so that a figure can be shared without their names."""
    results = findings.results
    figure = _figure(height_inches=max(3.2, 0.6 + 0.24 * len(results.methods)))
    axes = figure.subplots()
    numbers = {subject: number for number, subject in enumerate(results.subjects, start=1)}
    scans = results.scans[results.scans["fraction"] == fraction]
    colours = method_colours(results.methods)
    methods = findings.ranking.index[::-1]
    for method, shift in zip(methods, np.linspace(-0.15, 0.15, len(methods)), strict=True):
        errors = scans[scans["method"] == method].groupby("subject")[results.error]
        means = errors.mean()
        places, spread = means.index.map(numbers) + shift, errors.std().fillna(0)
        label = display_name(method)
        axes.errorbar(places, means, spread, fmt="o", ms=5, color=colours[method], label=label)
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.set(xlim=(0.5, len(numbers) + 0.5), ylim=(0, None), xlabel="Subject")
    axes.set_ylabel(_error_name(findings))
    axes.grid(axis="y")
    figure.legend(loc="outside right center")
    return figure


def gain_boxes(findings: Findings, fraction: float) -> Figure:
    results = findings.results
    methods = [method for method in findings.ranking.index if method != LOW_DOSE]
    figure = _figure(height_inches=1 + 0.36 * len(methods))
    scores, colours = findings.by_subject.xs(fraction), method_colours(results.methods)
    titles = {"psnr": "PSNR gained over the input, dB", "ssim": "SSIM gained over the input"}
    for axes, metric in zip(figure.subplots(1, 2, sharey=True), titles, strict=True):
        column = scores[f"{metric}_{results.truth}"]
        for row, method in enumerate(methods):
            gains = (column[method] - column[LOW_DOSE]).to_numpy()
            gains = gains[np.isfinite(gains)]
            line = {"color": colours[method]}
            lines = {f"{part}props": line for part in ("box", "median", "whisker", "cap")}
            axes.boxplot(
                gains, positions=[row], widths=0.6, orientation="horizontal", sym="", **lines
            )
            axes.plot(gains, np.full(len(gains), row), "o", ms=3.5, alpha=0.6, **line)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlabel=titles[metric], ylim=(len(methods) - 0.4, -0.6))
        axes.grid(axis="x")
    axes.set_yticks(range(len(methods)), methods)
    return figure


def _draw_ranking(axes: Axes, findings: Findings) -> None:
    ranking, colours = findings.ranking, method_colours(findings.results.methods)
    axes.barh(
        range(len(ranking)),
        ranking[findings.results.error],
        xerr=ranking["error_ci95"].fillna(0),
        color=[colours[method] for method in ranking.index],
        height=0.6,
        error_kw={"linewidth": 1},
    )
    axes.set_yticks(range(len(ranking)), map(display_name, ranking.index))
    axes.invert_yaxis()
    axes.set(xlim=(0, None), xlabel=_error_name(findings), title="Mean over all doses")
    axes.grid(axis="x")


def _error_name(findings: Findings) -> str:
    return f"NRMSE, {findings.results.truth.replace('_', '-')} reference"


def _figure(*, height_inches: float) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")
