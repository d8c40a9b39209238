"""A study's findings as tables, figures, one self-contained page and MLflow runs."""

from pathlib import Path

from lowpet.report.figures import save_figures
from lowpet.report.page import write_page
from lowpet.report.sheets import write_sheets
from lowpet.study.findings import Findings
from lowpet.study.plan import Plan


def write_report(findings: Findings, plan: Plan, folder: Path) -> None:
    write_sheets(findings, folder)
    save_figures(findings, folder / "figures")
    write_page(findings, plan, folder / "figures", folder / "report.html")
