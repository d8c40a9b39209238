"""Amirrashedi et al. 2021 on 14 simulated mice: Tables 2 and 3, and PT-WGAN's MAE weight."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import papers
from papers import Options

from lowpet_data.cohort import read_cohort, write_cohort
from lowpet_data.scanners import PRESETS

FRACTION = 0.2
MICE = {"subjects": 14, "realizations": 5, "seed": 2021, "changes": {"margin_mm": 5}}
TOY_SCANNER = replace(PRESETS["xtrim"], max_ring_difference=1, voxel_mm=(1.6, 1.6, 2.1))
TOY_MICE = {
    "subjects": 4,
    "realizations": 1,
    "beds": 1,
    "changes": {"margin_mm": 5, "scanner": TOY_SCANNER},
}
UNETS = ["unet_2d", "runet_2d", "unet_25d", "runet_25d"]
FILTERS = ["gaussian", "nonlocal_means", "anisotropic_diffusion"]
MAE_WEIGHTS = {"pt_wgan" if n == 5 else f"pt_wgan_1e{n}": 10.0**n for n in range(2, 7)}

# NRMSE, PSNR, SSIM and NCC against the full dose.
TABLE_2 = {
    "low_dose": (0.106, 35.2, 0.958, 0.96),
    "unet_2d": (0.085, 36.05, 0.973, 0.981),
    "runet_2d": (0.077, 36.76, 0.976, 0.983),
    "pt_wgan": (0.071, 36.89, 0.982, 0.987),
    "unet_25d": (0.07, 36.97, 0.982, 0.986),
    "runet_25d": (0.069, 37.13, 0.984, 0.987),
}
TABLE_3 = {
    "low_dose": (0.115, 34.76, 0.962, 0.965),
    "gaussian": (0.084, 36.13, 0.978, 0.98),
    "nonlocal_means": (0.08, 36.28, 0.981, 0.981),
    "anisotropic_diffusion": (0.0787, 36.41, 0.982, 0.982),
    "runet_25d": (0.073, 36.71, 0.985, 0.986),
}
# In each pair, the paper found that the first has the lower NRMSE.
FINDINGS = {
    "table2": [
        ("runet_25d", "runet_2d"),
        ("unet_25d", "unet_2d"),
        ("runet_2d", "unet_2d"),
        ("runet_25d", "unet_25d"),
        ("unet_25d", "pt_wgan"),
    ],
    "table3": [
        *(("runet_25d", name) for name in FILTERS),
        ("anisotropic_diffusion", "gaussian"),
        ("nonlocal_means", "gaussian"),
        ("anisotropic_diffusion", "nonlocal_means"),
    ],
}


def run_table_2(options: Options, mice: Path) -> None:
    """Train on all but three mice. PT-WGAN's minutes come on top of its generator's."""
    cohort, test_mice = read_cohort(mice), 2 if options.toy else 3
    training, test = options.results / "training", options.results / "test"
    split = {training: cohort.subjects[test_mice:], test: cohort.subjects[:test_mice]}
    for folder, subjects in split.items():
        folder.mkdir(parents=True, exist_ok=True)
        write_cohort(cohort.subset(subjects).scans, folder)
    bundles = options.results / "bundles"
    unets = [partial(papers.train, options, name, name, training) for name in UNETS]
    papers.side_by_side(unets, options.workers)
    gan = partial(
        papers.train, options, method="pt_wgan", cohort=training, init=bundles / "unet_25d"
    )
    setting = "adversary#mae_weight"
    gans = [partial(gan, name, overlay={setting: weight}) for name, weight in MAE_WEIGHTS.items()]
    papers.side_by_side(gans, options.workers)
    methods = [bundles / name for name in (*UNETS, *MAE_WEIGHTS)]
    papers.compare(options, "table2", test, methods)
    papers.compare(options, "table2_anydose", test, ["anydose"])


def run_table_3(options: Options, mice: Path) -> None:
    papers.compare(options, "table3", mice, ["runet_25d", *FILTERS], folds=2 if options.toy else 7)
    papers.compare(options, "table3_anydose", mice, ["anydose"])


def beside_published(title: str, ours: pd.DataFrame, published: dict[str, tuple]) -> str:
    rows = []
    for method in (*published, "anydose"):
        own = ours.loc[method]
        cells = [f"{own.nrmse:.4f} ± {own.nrmse_sd:.4f}", f"{own.psnr:.2f}"]
        cells += [f"{own.ssim:.3f}", f"{own.ncc:.3f}"]
        for column, theirs in enumerate(published.get(method, ())):
            cells[column] += f" ({theirs:g})"
        rows.append([method, *cells, f"{own.nrmse_noise_free:.4f}", f"{own.lesion_mean_bias:+.1%}"])
    header = ["Method", "NRMSE", "PSNR", "SSIM", "NCC", "NRMSE, noise-free", "Lesion SUVmean bias"]
    return papers.table(f"{title}: ours (published), against the full dose", header, rows)


def sweep(ours: pd.DataFrame) -> str:
    rows = [
        [f"{weight:.0e}", f"{ours.nrmse[name]:.4f}", f"{ours.nrmse_noise_free[name]:.4f}"]
        for name, weight in MAE_WEIGHTS.items()
    ]
    header = ["MAE weight", "NRMSE", "NRMSE, noise-free"]
    return papers.table("PT-WGAN's MAE weight (the paper's best is 1e5)", header, rows)


def findings(results: Path) -> str:
    rows = []
    for study, pairs in FINDINGS.items():
        for better, worse in pairs:
            gain, low, high, p = papers.paired(results / study, FRACTION, "nrmse", worse, better)
            interval = f"{gain:+.4f} ({low:+.4f} to {high:+.4f})"
            rows.append([f"{better} beats {worse}", interval, f"{p:.2g}", papers.verdict(gain, p)])
    header = ["The paper found", "NRMSE saved (95% interval)", "Uncorrected p", "Here"]
    return papers.table("Findings", header, rows)


def main() -> None:
    options = papers.read_options(__doc__)
    mice = papers.simulated(
        options, "mice", fractions=[FRACTION], **(TOY_MICE if options.toy else MICE)
    )
    third = max(1, options.workers // 3)
    halves = [
        partial(run_table_2, replace(options, workers=third), mice),
        partial(run_table_3, replace(options, workers=max(1, options.workers - third)), mice),
    ]
    papers.side_by_side(halves, options.workers)

    table_2, table_3 = (papers.summary(options.results / name, FRACTION) for name in FINDINGS)
    tables = [
        beside_published(f"Table 2, {table_2.subjects.max():g} mice", table_2, TABLE_2),
        beside_published(f"Table 3, {table_3.subjects.max():g} mice by folds", table_3, TABLE_3),
        sweep(table_2),
        findings(options.results),
        papers.budgets(options.results),
    ]
    papers.publish(options, tables)


if __name__ == "__main__":
    main()
