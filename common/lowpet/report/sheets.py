"""A study's tables as CSV files."""

from pathlib import Path

from lowpet.study.findings import Findings
from lowpet.study.sheet import write_sheet


def write_sheets(findings: Findings, folder: Path) -> None:
    results = findings.results
    sheets = {
        # Without the times, a rerun or a cluster gives the same metrics.csv.
        "metrics": results.scans.drop(columns="seconds"),
        "summary": findings.summary.reset_index(),
        "statistics": findings.tests,
        "lesions": results.lesions,
        "noise_bins": results.bins,
    }
    for name, table in sheets.items():
        write_sheet(table, folder / f"{name}.csv")
