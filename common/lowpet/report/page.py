"""report.html: the answer first, then the evidence, in one file that needs no network."""

import base64
from importlib import metadata
from pathlib import Path

import jinja2

from lowpet.report import style, tables
from lowpet.report.figures import ERROR_AGAINST_DOSE, figure_name
from lowpet.study.findings import Findings
from lowpet.study.plan import Plan


def write_page(findings: Findings, plan: Plan, figures: Path, path: Path) -> None:
    """Write the page, taking in the pictures that `save_figures` put in `figures`."""

    def picture(name: str) -> str:
        return "data:image/png;base64," + base64.b64encode((figures / name).read_bytes()).decode()

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lowpet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=style.percent, name=style.display_name, picture=picture)
    best, runner_up = findings.ranking.index[:2]
    lead = tables.tests_against(findings, best)
    lead = lead[lead["method"] == runner_up]
    page = environment.get_template("report.html").render(
        findings=findings,
        results=findings.results,
        plan=plan,
        tables=tables,
        best=best,
        runner_up=runner_up,
        doses_tested=len(lead),
        doses_won=sum((lead["p_bonferroni"] < 0.05) & (lead["difference"] > 0)),
        truth=style.TRUTH_NAMES[findings.results.truth],
        figure_name=figure_name,
        error_against_dose=ERROR_AGAINST_DOSE,
        version=metadata.version("lowpet"),
    )
    path.write_text(page, encoding="utf-8")
