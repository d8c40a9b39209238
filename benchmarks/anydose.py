"""Check each claim made for `anydose`, on held-out simulated scans and on real ones.

    python benchmarks/anydose.py WORK [--bundle FOLDER] [--seed 9000] [--workers N]

Errors are NRMSE against the noise-free reconstruction. The real scans are read from the folder
in LOWPET_TEST_DATA, if that is set.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from held_out import cases, cohort_of
from scipy import ndimage

from lowpet.bundles import open_bundle
from lowpet.inference.denoiser import Denoiser
from lowpet.metrics import LesionReader, nrmse
from lowpet_data.formats import read_volume

Cohorts = Callable[[str], Path]


def show(title: str, table: Any) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def errors_and_lesions(denoiser: Denoiser, cohort: Cohorts) -> None:
    rows, lesions = [], []
    for group in ("mice", "thin-ray mice", "torsos", "brains", "rods", "BSREM humans"):
        for case in cases(cohort(group)):
            image, deviation = (each.data for each in denoiser.with_uncertainty(case.low))
            full, mask = case.subject.full, case.subject.mask
            reader = LesionReader(
                case.truth, full.spacing_mm, labels=case.subject.labels, mask=mask
            )
            error = case.error(image)
            rows.append(
                {
                    "group": group,
                    "fraction": case.scan.fraction,
                    "input vs full": nrmse(case.low.data, full.data, mask),
                    "full dose": case.error(full.data),
                    "input": case.error(case.low.data),
                    "anydose": error,
                    "of best Gaussian": error / case.best_gaussian(),
                    "95% cover": (np.abs(image - case.truth) < 1.96 * deviation)[mask].mean(),
                    "false lesions": reader.invented(image),
                    "in full dose": reader.invented(full.data),
                }
            )
            if case.scan.fraction == 0.2:
                lesions += [
                    {"group": group, **vars(lesion), "input_mean_bias": noisy.mean_bias}
                    for lesion, noisy in zip(
                        *map(reader.measure, (image, case.low.data)), strict=True
                    )
                    if lesion.diameter_mm >= 1.5 * case.fwhm_mm
                ]
    show("Errors", pd.DataFrame(rows).groupby(["group", "fraction"], sort=False).mean())
    figures = pd.DataFrame(lesions).groupby("group")
    table = figures.agg(
        lesions=("label", "size"),
        mean_bias=("mean_bias", "mean"),
        max_bias=("max_bias", "mean"),
        worst_mean=("mean_bias", "min"),
        worst_in_input=("input_mean_bias", "min"),
    )
    show("Lesions from 1.5 x FWHM, at 20%", table)


def clean_images(denoiser: Denoiser, cohort: Cohorts) -> None:
    changes = {}
    for group in ("mice", "torsos", "brains"):
        case = next(cases(cohort(group)))
        changes[group] = case.error(denoiser(replace(case.low, data=case.truth)).data)
    show("Change made to a noise-free image", pd.Series(changes))


def nu2(denoiser: Denoiser, cohort: Cohorts) -> None:
    rows = []
    for case in cases(cohort("NU 2")):
        labels, image = case.subject.labels, denoiser(case.low).data
        flat = np.abs(case.truth / np.median(case.truth[case.subject.mask]) - 1) < 0.1
        background = ndimage.minimum_filter(flat & case.subject.mask, 7)
        row = {
            name: each[background].std() / each[background].mean()
            for name, each in (("CV before", case.low.data), ("CV after", image))
        }
        for label, diameter in enumerate((10, 13, 17), start=1):
            true = case.truth[labels == label].mean()
            row[f"{diameter} mm bias"] = image[labels == label].mean() / true - 1
            row[f"{diameter} mm in input"] = case.low.data[labels == label].mean() / true - 1
        rows.append(row)
    show("NU 2 phantom, over five realisations", pd.DataFrame(rows).agg(["mean", "min", "max"]).T)


def real_tumours(denoiser: Denoiser, public: Path) -> None:
    rows = {}
    for folder in sorted((public / "ibsi-sts-pet").glob("STS_*")):
        scan = read_volume(folder / "PET_image.nii.gz")
        tumour = read_volume(folder / "PET_mask.nii.gz").data > 0
        before, after = scan.data, denoiser(scan).data
        rows[folder.name] = {
            "SUVmean": after[tumour].mean() / before[tumour].mean() - 1,
            "SUVmax": after[tumour].max() / before[tumour].max() - 1,
            "total": after.sum() / before.sum() - 1,
        }
    table = pd.DataFrame(rows).T
    table.loc["median size"] = table.abs().median()
    show("Change in real tumours", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--bundle", default="anydose")
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    denoiser = open_bundle(options.bundle).denoiser()

    def cohort(group: str) -> Path:
        return cohort_of(group, options.work, options.seed, options.workers)

    for check in (errors_and_lesions, clean_images, nu2):
        check(denoiser, cohort)
    if public := os.environ.get("LOWPET_TEST_DATA"):
        real_tumours(denoiser, Path(public))


if __name__ == "__main__":
    main()
