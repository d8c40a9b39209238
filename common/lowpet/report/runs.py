"""A study in MLflow: a parent run, and a child for each method with the same metric names."""

from pathlib import Path

from lowpet.report.figures import dose_name, method_figures
from lowpet.study.findings import Findings
from lowpet.study.plan import Plan
from lowpet.tracking import start_run


def log_study(findings: Findings, plan: Plan, folder: Path) -> str:
    """Log the study in `folder`, but for the files that name subjects. Returns the parent's ID."""
    results, figures = findings.results, folder / "figures"
    shared = {
        "subjects": len(results.subjects),
        "fractions": ", ".join(f"{fraction:g}" for fraction in results.fractions),
        "ranked_by": results.error,
        "max_error": findings.tolerance.error or "the full dose's",
        "max_lesion_bias": findings.tolerance.lesion_bias,
    }
    if plan.retrains:
        shared |= {"folds": len(plan.folds), "minutes": plan.minutes, "seed": plan.seed}
    with start_run("compare", kind="study") as parent:
        parent.log_parameters({**shared, "best_method": findings.ranking.index[0]})
        for file in (folder / "summary.csv", folder / "statistics.csv", *figures.glob("*.png")):
            parent.log_file(file)
        # The dashboard lists the newest run first, so the best goes in last.
        for method in findings.ranking.index[::-1]:
            with start_run(method, kind="comparison", parent=parent) as child:
                child.log_parameters({"method": method, **shared})
                child.log_metrics(_metrics(findings, method))
                for file in method_figures(figures, method).iterdir():
                    child.log_file(file)
    return parent.id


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
