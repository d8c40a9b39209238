"""Li et al. 2022 on 30 + 15 simulated patients: its network beside its baselines."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import papers

from lowpet_data.scanners import PRESETS

DOSES = {0.125: "1/8", 0.25: "1/4"}
# One bed each, with the usual counts per bed, keeps the study affordable on a laptop.
PATIENTS = {
    "phantoms": ["torso"],
    "tracer": "any",
    "beds": 1,
    "counts": 120e6,
    "fractions": list(DOSES),
    "realizations": 1,
}
TOY_SCANNER = replace(PRESETS["clinical"], max_ring_difference=3, voxel_mm=(12, 12, 10))
TOY_PATIENTS = {"settings": {"iterations": 1}, "changes": {"scanner": TOY_SCANNER}}
METHOD, BASELINE = "nle_orsnet", "deep_image_prior"
TRAINED = ("gaussian", "mprnet_3d", METHOD)

# The paper's PSNR and SSIM, which it gives for 1/8 dose only.
TABLE_1 = {"low_dose": (48.28, 0.893), METHOD: (50.63, 0.943)}
# What the embedding network gained over each rival, as published.
GAINS = {
    (0.125, BASELINE): {"psnr": "+1.04 to +2.26", "ssim": "+0.015 to +0.025"},
    (0.125, "mprnet_3d"): {"psnr": "plotted only"},
    (0.25, BASELINE): {"psnr": "+0.92 to +2.18", "ssim": "+0.009 to +0.019"},
    (0.25, "mprnet_3d"): {"psnr": "plotted only"},
}


def scores(study: Path, fraction: float) -> str:
    ours, rows = papers.summary(study, fraction), []
    for method, own in ours.iterrows():
        cells = [f"{own.psnr:.2f}", f"{own.psnr - ours.psnr['low_dose']:+.2f}", f"{own.ssim:.3f}"]
        if fraction == min(DOSES) and method in TABLE_1:
            psnr, ssim = TABLE_1[method]
            theirs = f"{psnr:.2f}", f"{psnr - TABLE_1['low_dose'][0]:+.2f}", f"{ssim:.3f}"
            cells = [f"{cell} ({other})" for cell, other in zip(cells, theirs, strict=True)]
        rows.append([method, *cells, f"{own.nrmse_noise_free:.4f}", f"{own.lesion_mean_bias:+.1%}"])
    title = f"{DOSES[fraction]} dose, {ours.subjects.max()} patients: ours (published)"
    header = ["Method", "PSNR", "PSNR gain", "SSIM", "NRMSE, noise-free", "Lesion SUVmean bias"]
    return papers.table(f"{title}, against the full dose", header, rows)


def findings(study: Path) -> str:
    rows = []
    for (fraction, rival), published in GAINS.items():
        for metric, theirs in published.items():
            gain, low, high, p = papers.paired(study, fraction, metric, METHOD, rival)
            ours = f"{gain:+.3g} ({low:+.3g} to {high:+.3g})", f"{p:.2g}", papers.verdict(gain, p)
            rows.append([DOSES[fraction], rival, metric.upper(), theirs, *ours])
    header = ["Dose", "Over", "Score", "Published", "Ours (95% interval)", "Uncorrected p", "Here"]
    return papers.table(f"What {METHOD} gains", header, rows)


def main() -> None:
    options = papers.read_options(__doc__)
    patients = {**PATIENTS, **(TOY_PATIENTS if options.toy else {})}
    trained_on, tested_on = (2, 2) if options.toy else (30, 15)
    training = papers.simulated(options, "training", subjects=trained_on, seed=2022, **patients)
    test = papers.simulated(options, "test", subjects=tested_on, seed=2023, **patients)
    trainings = [partial(papers.train, options, name, name, training) for name in TRAINED]
    papers.side_by_side(trainings, options.workers)
    methods = [BASELINE, *(options.results / "bundles" / name for name in TRAINED)]
    papers.compare(options, "study", test, methods)
    papers.compare(options, "study_anydose", test, ["anydose"])

    study = options.results / "study"
    tables = [scores(study, fraction) for fraction in DOSES]
    papers.publish(options, [*tables, findings(study), papers.budgets(options.results)])


if __name__ == "__main__":
    main()
