"""Every figure of a study, saved as a PNG file."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from lowpet.report import charts, views
from lowpet.report.style import MATPLOTLIB_SETTINGS
from lowpet.study.findings import Findings
from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE

ERROR_AGAINST_DOSE = "error_against_dose.png"


def dose_name(fraction: float) -> str:
    return f"{100 * fraction:g}pct"


def figure_name(kind: str, fraction: float) -> str:
    return f"{kind}_{dose_name(fraction)}.png"


def method_figures(folder: Path, method: str) -> Path:
    """The folder of one method's own pictures. Each method's have the same file names."""
    return folder / "methods" / method


def save_figures(findings: Findings, folder: Path) -> None:
    with matplotlib.rc_context(MATPLOTLIB_SETTINGS):
        for path, figure in _figures(findings, folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, metadata={"Software": None})


def _figures(findings: Findings, folder: Path) -> Iterator[tuple[Path, Figure]]:
    results = findings.results
    yield folder / ERROR_AGAINST_DOSE, charts.error_against_dose(findings)
    for fraction in results.fractions:
        yield folder / figure_name("subjects", fraction), charts.per_subject(findings, fraction)
        yield folder / figure_name("gain", fraction), charts.gain_boxes(findings, fraction)
    for fraction, previews in results.previews.items():
        reference = NOISE_FREE if NOISE_FREE in previews else FULL_DOSE
        methods = {method: previews[method] for method in results.methods}
        yield folder / figure_name("images", fraction), views.images(previews)
        yield folder / figure_name("differences", fraction), views.differences(previews, reference)
        yield folder / figure_name("histograms", fraction), views.joint_histograms(methods)
        if fraction == min(results.previews):
            for method in results.methods:
                own = {name: previews[name] for name in (LOW_DOSE, method, FULL_DOSE)}
                path = method_figures(folder, method) / figure_name("images", fraction)
                yield path, views.images(own)
