"""`lowpet validate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet.bundles.naming import by_name
from lowpet_data.errors import require
from lowpet_data.outputs import require_new_folder, staged

MAIN_FILES = ("report.html", "lesions.csv", "scans.csv")


def validate(
    scans: Path | str,
    out: Path | str,
    *,
    methods: Sequence[str | Path] = ("anydose", "gaussian"),
    fwhm_mm: float | None = None,
    diameters_mm: Sequence[float] | None = None,
    contrasts: Sequence[float] = (1.5, 2.0, 4.0),
    series: str | int | None = None,
    seed: int = 0,
    tracking: bool = True,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Add lesions to your own scans, denoise them, and report what each method keeps.

    SCANS is an image, a DICOM series or a folder tree, as for `denoise`; it needs no full dose.
    Writes OUT/report.html, lesions.csv, scans.csv, the figures, and MLflow runs. The scan itself
    is measured too, as `input`.

    --methods       names from `lowpet info`, or bundles' folders
    --fwhm-mm       the images' resolution, with any filter; by default estimated from each
    --diameters-mm  the lesions' sizes; by default five, from about 1.3 to 4 times the resolution
    --contrasts     their uptake over that of the tissue around them, such as 2 for 2:1
    --series        only the DICOM series of this number or description
    --seed          places the lesions
    --no-tracking   write no MLflow runs
    """
    root, out = Path(scans), Path(out)
    names = [methods] if isinstance(methods, str | Path) else methods
    bundles = [open_bundle(method) for method in names if method != "input"]
    rules = {
        "--methods needs at least one method besides the input": bool(bundles),
        "--fwhm-mm must be above 0": fwhm_mm is None or fwhm_mm > 0,
        "--diameters-mm must be above 0": min(diameters_mm or [1]) > 0,
        "--contrasts must be 1.01 or more, such as 2 for 2:1": min(contrasts, default=0) >= 1.01,
        "--seed must be 0 or more": seed >= 0,
    }
    require(rules)
    inputs = [root, *(bundle.folder for bundle in bundles)]
    require_new_folder(out, overwrite=overwrite, inputs=inputs, writes=MAIN_FILES)

    import pandas as pd

    from lowpet.tracking.store import open_store
    from lowpet.validation.findings import Findings
    from lowpet.validation.report import log_run, write_report
    from lowpet.validation.running import find_scans, run_all
    from lowpet.validation.scene import Design
    from lowpet.validation.trial import INPUT

    found = find_scans(root, None if series is None else str(series))
    if tracking:
        open_store()  # a store that cannot be used stops the work now, not at its end
    named, design = (
        by_name(bundles, reserved=[INPUT]),
        Design(contrasts, diameters_mm, fwhm_mm, seed),
    )
    results = run_all(root, found, named, design)
    findings = Findings(pd.DataFrame(results.lesions), pd.DataFrame(results.trials))
    run = {}
    with staged(out, overwrite=overwrite, stale=["figures"]) as folder:
        folder.mkdir()
        write_report(findings, results, named, folder)
        if tracking:
            name = out.resolve().name
            run["mlflow_run"] = log_run(findings, results, named, design, folder, name)
    return {
        "answer": findings.sentences(),
        "methods": findings.summary.reset_index(names="method").to_dict("records"),
        "scans": [
            {"number": scan["scan"], "scan": results.names[scan["scan"]]}
            | {key: scan[key] for key in ("fwhm_mm", "resolution")}
            for scan in results.scans
        ],
        "skipped": results.skipped,
        "failures": results.failures,
        "report": out / "report.html",
        "lesions": out / "lesions.csv",
        **run,
    }
