"""`lowpet compare`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet_data.errors import require
from lowpet_data.outputs import require_new_folder, staged

MAIN_FILES = (
    "report.html",
    "metrics.csv",
    "summary.csv",
    "statistics.csv",
    "lesions.csv",
    "limits.csv",
    "noise_bins.csv",
)


def compare(
    cohort: Path | str,
    out: Path | str,
    *,
    methods: Sequence[str | Path] = (
        *("gaussian", "anisotropic_diffusion", "nonlocal_means", "runet_25d", "anydose"),
    ),
    folds: int | None = None,
    minutes: float = 2.0,
    max_error: float | None = None,
    max_lesion_bias: float = 0.05,
    max_lost: float = 0.05,
    max_invented: float = 0.25,
    seed: int = 0,
    workers: int = 1,
    scheduler: str | None = None,
    tracking: bool = True,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Find the best method for a cohort, and the lowest dose that each allows.

    Writes OUT/report.html, metrics.csv and more tables, the figures, and MLflow runs. The input
    is scored too, as `low_dose`. Subjects that trained any of the methods are left out. If the
    study is killed, the same command resumes it.

    --methods          names from `lowpet info`, or bundles' folders
    --folds            retrain each method from scratch in this many folds, split by subject
    --minutes          the budget of each of those trainings
    --max-error        the highest NRMSE that a dose may leave; by default the full dose's own
    --max-lesion-bias  the largest mean bias of lesion SUVmean that it may leave
    --max-lost         the largest share of the lesions that it may lose
    --max-invented     the most hot spots per scan that it may invent, beyond the full dose's own
    --seed             deals the folds and seeds the trainings
    --workers          subjects or trainings to run at once on this machine
    --scheduler        the address of a Dask scheduler to hand them to instead
    --no-tracking      write no MLflow runs
    """
    out = Path(out)
    names = [methods] if isinstance(methods, str | Path) else methods
    bundles = [open_bundle(method) for method in names]
    rules = {
        "--methods needs at least one method": bool(bundles),
        "--folds must be 2 or more": folds is None or folds >= 2,
        "--minutes must be above 0": minutes > 0,
        "--max-error must be above 0": max_error is None or max_error > 0,
        "--max-lesion-bias must be above 0 and below 1, such as 5%": 0 < max_lesion_bias < 1,
        "--max-lost must be from 0 to 1, such as 5%": 0 <= max_lost <= 1,
        "--max-invented must be 0 or more": max_invented >= 0,
        "--seed must be 0 or more": seed >= 0,
        "--workers must be 1 or more": workers >= 1,
    }
    require(rules)
    inputs = [bundle.folder for bundle in bundles]
    require_new_folder(out, overwrite=overwrite, inputs=inputs, writes=MAIN_FILES)

    from lowpet.report.runs import log_study
    from lowpet.report.study import write_report
    from lowpet.report.tables import lead
    from lowpet.study.findings import Findings
    from lowpet.study.limits import Tolerance
    from lowpet.study.plan import plan_study
    from lowpet.study.running import Runner
    from lowpet.tracking.store import open_store
    from lowpet_data.cohort import read_cohort
    from lowpet_data.unfinished import Unfinished

    plan = plan_study(
        read_cohort(Path(cohort)),
        bundles,
        folds=folds,
        minutes=minutes,
        seed=seed,
        trains_here=not scheduler,
    )
    if tracking:
        open_store()  # a store that cannot be used stops the study now, not at its end
    with Unfinished(out) as work:
        runner = Runner(plan, work, scheduler, workers)
        # A cluster's workers would each make a store in their own working directory.
        retrained = runner.retrain(tracking=tracking and not scheduler)
        tolerance = Tolerance(max_error, max_lesion_bias, max_lost, max_invented)
        findings = Findings(runner.score(retrained), tolerance)
        with staged(out, overwrite=overwrite, stale=["figures", "folds"]) as folder:
            folder.mkdir()
            write_report(findings, plan, folder)
            for fold, trained in retrained.items():
                for name, bundle in trained.items():
                    shutil.copytree(bundle.folder, folder / "folds" / f"fold_{fold.number}" / name)
            run = {}
            if tracking:
                run["mlflow_run"] = log_study(findings, plan, retrained, folder, out.resolve().name)
    answer, (doses_won, doses_tested) = findings.answer(), lead(findings)
    if doses_tested and not doses_won:
        best, second = findings.ranking.index[:2]
        answer["cautions"].append(f"The lead of {best} over {second} is significant at no dose.")
    return {
        **answer,
        "left_out": list(plan.left_out),
        "report": out / "report.html",
        "metrics": out / "metrics.csv",
        **run,
    }
