"""A study's report: its tables as CSV files, its figures, and report.html."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from lowpet.report import charts, tables, views
from lowpet.report.page import write_page
from lowpet.report.style import save_figures
from lowpet.study.findings import Findings
from lowpet.study.plan import Plan
from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE
from lowpet.study.sheet import write_sheet


def write_report(findings: Findings, plan: Plan, folder: Path) -> None:
    save_figures(_figures(findings), folder / "figures")
    write_tables_and_page(findings, plan, folder / "figures", folder)


def write_tables_and_page(findings: Findings, plan: Plan, figures: Path, folder: Path) -> None:
    results = findings.results
    sheets = {
        # Without the times, a rerun or a cluster gives the same metrics.csv.
        "metrics": results.scans.drop(columns="seconds"),
        "summary": findings.summary.reset_index(),
        "limits": findings.limits,
        "statistics": findings.tests,
        "lesions": results.lesions,
        "noise_bins": results.bins,
    }
    for name, table in sheets.items():
        write_sheet(table, folder / f"{name}.csv")
    values = {"findings": findings, "results": results, "plan": plan, "tables": tables}
    write_page("study.html", folder / "report.html", figures, dose_name=dose_name, **values)


def dose_name(fraction: float) -> str:
    return f"{100 * fraction:g}pct"


def _figures(findings: Findings) -> Iterator[tuple[str, list[Figure]]]:
    results = findings.results
    yield "error_against_dose", [charts.error_against_dose(findings), charts.ranking(findings)]
    for fraction in results.fractions:
        yield f"subjects_{dose_name(fraction)}", [charts.per_subject(findings, fraction)]
        yield f"gain_{dose_name(fraction)}", list(charts.gain_boxes(findings, fraction))
    for fraction, previews in results.previews.items():
        dose, reference = dose_name(fraction), NOISE_FREE if NOISE_FREE in previews else FULL_DOSE
        yield f"images_{dose}", views.images(previews)
        yield f"differences_{dose}", views.differences(previews, reference)
        yield f"histograms_{dose}", views.histograms({m: previews[m] for m in results.methods})
        if fraction == min(results.previews):
            for method in results.methods:
                own = {name: previews[name] for name in (LOW_DOSE, method, FULL_DOSE)}
                yield f"methods/{method}/images_{dose}", views.images(own)
