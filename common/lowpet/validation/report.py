"""A validation's files and its MLflow run. Only the files in the user's folder name the scans."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from lowpet.bundles import Bundle
from lowpet.report.page import MISSING, Table, number, write_page
from lowpet.report.style import save_figures
from lowpet.study.sheet import write_sheet
from lowpet.tracking import start_run
from lowpet.validation.figures import all_figures
from lowpet.validation.findings import Findings
from lowpet.validation.lesions import FAINT_SNR
from lowpet.validation.running import Results
from lowpet.validation.scene import Design
from lowpet.validation.trial import INPUT, UNEXPLAINED_SD


def write_report(
    findings: Findings, results: Results, bundles: dict[str, Bundle], folder: Path
) -> None:
    save_figures(all_figures(findings, results), folder / "figures")
    _write_sheets(findings, results, folder, results.names)
    write_page(
        "validation.html",
        folder / "report.html",
        folder / "figures",
        findings=findings,
        results=results,
        bundles=bundles,
        faint_snr=FAINT_SNR,
        unexplained_sd=UNEXPLAINED_SD,
        lesions_table=_lesions_table(findings),
        image_table=_image_table(findings),
        size_tables={each: _size_table(findings, each) for each in findings.contrasts},
        scans_table=_scans_table(results),
        by_scan={method: _by_scan(findings, results, method) for method in bundles},
    )


def log_run(
    findings: Findings,
    results: Results,
    bundles: dict[str, Bundle],
    design: Design,
    folder: Path,
    name: str,
) -> str:
    """A run with the report, and a child for each method. Returns the run's ID."""
    shared = {
        "scans": len(results.names),
        "contrast": findings.main_contrast,
        "fwhm_mm": design.fwhm_mm or "estimated",
        "seed": design.seed,
    }
    with start_run(f"validate {name}", kind="validation") as parent:
        parent.log_parameters({**shared, "methods": ", ".join(bundles)})
        with TemporaryDirectory() as copy:
            _write_sheets(findings, results, Path(copy), {each: each for each in results.names})
            shutil.copy(folder / "report.html", copy)
            parent.log_folder(Path(copy))
        for method, bundle in bundles.items():
            with start_run(method, kind="validated method", parent=parent) as child:
                child.log_parameters({"method": method, "bundle": bundle.checksum, **shared})
                child.log_metrics(findings.summary.loc[method].to_dict())
    return parent.id


def _write_sheets(findings: Findings, results: Results, folder: Path, names: dict) -> None:
    facts = pd.DataFrame(results.scans)[["scan", "fwhm_mm", "resolution"]]
    scans = findings.trials.merge(facts).assign(number=findings.trials["scan"])
    for name, table in {"lesions": findings.lesions, "scans": scans}.items():
        write_sheet(table.assign(scan=table["scan"].map(names)), folder / f"{name}.csv")


def _size(size_mm: float) -> str:
    return "none" if pd.isna(size_mm) else f"{size_mm:g} mm"


def _lost(figures: pd.Series) -> str:
    return f"{figures['faint_lost']:.0f} of {figures['faint_lesions']:.0f}"


def _lesions_table(findings: Findings) -> Table:
    header = ["Method", "Faint lesions lost", "Their mean recovery", "Uncertainty covers"]
    rows = [
        [
            str(name),
            _lost(row),
            number(row["faint_recovery"], ".2f"),
            number(row["coverage"], ".0%"),
        ]
        for name, row in findings.summary.iterrows()
    ]
    return Table(header, rows)


def _image_table(findings: Findings) -> Table:
    header = ["Method", "Noise removed", "Change in activity", "Spots removed", "Spots added"]
    specs = {
        "noise_removed": ".0%",
        "activity_change": "+z.1%",
        "spots_removed": ".0f",
        "spots_added": ".0f",
    }
    rows = [
        [str(name), *(number(row[column], spec) for column, spec in specs.items())]
        for name, row in findings.summary.drop(INPUT).iterrows()
    ]
    return Table(header, rows)


def _size_table(findings: Findings, contrast: float) -> Table:
    """Lesions kept of those added. A method's cell is bold at the size from which it keeps them."""
    snr = findings.at(INPUT, contrast).groupby("diameter_mm")["snr"].median()
    rows, bold = [["Median SNR", *(f"{value:.1f}" for value in snr)]], set()
    for method in findings.methods[1:]:
        kept = findings.at(method, contrast).groupby("diameter_mm")["kept"].agg(["sum", "size"])
        smallest = findings.kept_from_mm(method, contrast)
        bold |= {(len(rows), n) for n, size in enumerate(kept.index, start=1) if size >= smallest}
        rows.append([method, *(f"{count}/{total}" for count, total in kept.to_numpy())])
    return Table([f"At {contrast:g}:1", *map(_size, snr.index)], rows, bold)


def _scans_table(results: Results) -> Table:
    rows = [
        [
            str(scan["scan"]),
            " \N{MULTIPLICATION SIGN} ".join(f"{size:.3g}" for size in scan["voxel_mm"]),
            f"{scan['fwhm_mm']:.2g}, {scan['resolution']}",
            ", ".join(f"{size:g}" for size in scan["without_room_mm"]) or MISSING,
        ]
        for scan in results.scans
    ]
    return Table(["Scan", "Voxel, mm", "FWHM, mm", "No room for, mm"], rows)


def _by_scan(findings: Findings, results: Results, method: str) -> Table:
    own = {scan: findings.of_scan(scan).summary.loc[method] for scan in results.names}
    rows = [
        [str(scan), _size(row["kept_from_mm"]), _lost(row), number(row["noise_removed"], ".0%")]
        for scan, row in own.items()
    ]
    kept = f"Keeps 9 in 10 at {findings.main_contrast:g}:1 from"
    return Table(["Scan", kept, "Faint lesions lost", "Noise removed"], rows)
