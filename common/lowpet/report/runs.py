"""A study in MLflow: a parent run, and a child for each method with the same metric names."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from lowpet.bundles import Bundle
from lowpet.report.study import dose_name, write_tables_and_page
from lowpet.study.findings import Findings
from lowpet.study.plan import Plan
from lowpet.study.running import Retrained
from lowpet.tracking import Run, start_run


def log_study(findings: Findings, plan: Plan, retrained: Retrained, folder: Path, name: str) -> str:
    """Log the study whose report is in `folder`, and return its run's ID."""
    results, figures = findings.results, folder / "figures"
    shared = {
        "subjects": len(results.subjects),
        "fractions": ", ".join(f"{fraction:g}" for fraction in results.fractions),
        "ranked_by": results.error,
        "max_error": findings.tolerance.error or "the full dose's",
        "max_lesion_bias": findings.tolerance.lesion_bias,
        "max_lost": findings.tolerance.lost,
        "max_invented": findings.tolerance.invented,
    }
    if plan.retrains:
        shared |= {"folds": len(plan.folds), "minutes": plan.minutes, "seed": plan.seed}
    with start_run(f"compare {name}", kind="study") as parent:
        parent.log_parameters({**shared, "best_method": findings.ranking.index[0]})
        _log_report(parent, findings, plan, figures)
        for bundle in (bundle for fold in retrained.values() for bundle in fold.values()):
            # Beside a fold's bundle is the one that it started from, if there is one.
            for each in map(Bundle, bundle.folder.parent.iterdir()):
                if run_id := each.training.get("mlflow_run"):
                    parent.adopt(run_id)
        # The dashboard lists the newest run first, so the best goes in last.
        for method in findings.ranking.index[::-1]:
            with start_run(method, kind="comparison", parent=parent) as child:
                child.log_parameters({"method": method, **shared})
                child.log_metrics(_metrics(findings, method))
                child.log_folder(figures / "methods" / method)
    return parent.id


def _log_report(run: Run, findings: Findings, plan: Plan, figures: Path) -> None:
    """The page, tables and figures, with each subject's number in place of its name."""
    numbers = {name: str(number) for number, name in enumerate(findings.results.subjects, start=1)}
    tables = {
        name: table.assign(subject=table["subject"].map(numbers))
        for name, table in vars(findings.results).items()
        if isinstance(table, pd.DataFrame)
    }
    findings = replace(findings, results=replace(findings.results, **tables))
    left_out = [f"{len(plan.left_out)} more"] if plan.left_out else []
    # A cohort's folder may be named after a patient.
    plan = replace(plan, left_out=left_out, cohort_name="")
    with TemporaryDirectory() as folder:
        write_tables_and_page(findings, plan, figures, Path(folder))
        for file in figures.glob("*.png"):
            shutil.copy(file, folder)
        run.log_folder(Path(folder))


def _metrics(findings: Findings, method: str) -> dict[str, float]:
    error = findings.results.error
    by_dose = findings.summary.xs(method, level="method")[error]
    # A method that meets the tolerance at no dose tried needs the full one.
    scores = findings.ranking.fillna({"lowest_dose": 1}).loc[method].drop("error_ci95")
    return {
        error: scores[error],
        **scores.to_dict(),
        **{f"{error}_at_{dose_name(fraction)}": value for fraction, value in by_dose.items()},
    }
