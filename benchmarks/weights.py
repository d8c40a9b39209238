"""Regenerate the training data and the shipped weights.

    python benchmarks/weights.py WORK [--methods anydose,runet_25d] [--workers 16] [--install]

Each cohort is simulated into WORK/<cohort> and each bundle trained by its own train.json into
WORK/trained/<method>. What is already there is kept, so a stopped run goes on.
"""

import argparse
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from count_scale import record_count_scale

from lowpet.bundles import open_bundle
from lowpet.bundles.weights import save_weights
from lowpet_data.cohort import read_cohort, write_cohort
from lowpet_data.scanners import PRESETS
from lowpet_data.simulation import simulate_cohort

# The NEMA NU 2 phantom and every preset scanner are kept out, so that they can test the result.
VARIED = ["mouse", "torso", "brain"] * 5 + ["rat", "shapes", "large_shapes"] * 2
VARIED += ["mouse", "brain", "nu4", "cylinder", "large_cylinder"]
VARIETY = {"subjects": 26, "phantoms": VARIED, "varied": True}
# With more subsets, some would hold no counts, and OSEM would lose most of the activity.
NEAR_EMPTY = {"fractions": [3e-3, 1e-3, 3e-4], "settings": {"algorithm": "osem", "subsets": 4}}
MICE = {"fractions": [0.2], "realizations": 5, "mask": "body", "changes": {"margin_mm": 5}}
THIN_RAYS = replace(PRESETS["xtrim"], voxel_mm=(0.8, 0.8, 1.05), ray_width=0)
THIN_MICE = {**MICE, "counts": 90e6, "changes": {"margin_mm": 5, "scanner": THIN_RAYS}}
HUMANS = {"phantoms": ["torso", "brain"], "fractions": [0.25, 0.125], "realizations": 2}

# Seeds from 9000 are left for tests.
COHORTS: dict[str, list[dict[str, Any]]] = {
    "varied": [
        {"seed": 100, **VARIETY, "subjects": 163},
        *({"seed": seed, **VARIETY} for seed in (101, 102, 103, 106)),
        {"seed": 105, **VARIETY, **NEAR_EMPTY},
    ],
    "mice": [
        {"seed": 200, "subjects": 48, **MICE},
        {"seed": 201, "subjects": 16, **THIN_MICE},
        {"seed": 202, "subjects": 32, "varied": True, "fractions": [0.2, 0.1], "realizations": 2},
    ],
    "humans": [
        {"seed": 300, "subjects": 16, "tracer": "any", "mask": "body", **HUMANS},
        {"seed": 301, "subjects": 48, "varied": True, **HUMANS},
    ],
}
# A short fine-tuning forgets a little of a long training, which some of the first weights restore.
TUNED_SHARE = 0.85
# The methods of one chain are trained in turn, and the chains side by side.
CHAINS = {
    "mice": [["unet_25d", "pt_wgan"], ["runet_25d"], ["unet_2d"], ["runet_2d"]],
    "humans": [["nle_orsnet"], ["mprnet_3d"]],
    "varied": [["anydose"]],
}


def simulate(name: str, work: Path, workers: int) -> Path:
    folder, scans = work / name, []
    for plan in COHORTS[name]:
        part = folder / str(plan["seed"])
        if not part.exists():
            simulate_cohort(part, workers=workers, **plan)
        scans += read_cohort(part).scans
    return write_cohort(scans, folder)


def train_in_turn(methods: list[str], cohort: Path, work: Path, fine_tune: float | None) -> None:
    for method in methods:
        out = work / "trained" / method
        command = [sys.executable, "-m", "lowpet", "train", method, cohort, out, "--no-tracking"]
        if method == "nle_orsnet":  # its many scanners have no count scale in common
            overlay = work / "estimated_levels.json"
            overlay.write_text('{"train#sampler#add_counts": false}')
            command += ["--overlay", overlay]
        generator = work / "trained" / "unet_25d"
        if fine_tune:
            command += ["--init", method, "--minutes", str(fine_tune)]
        elif method == "pt_wgan" and generator.exists():
            command += ["--init", generator]
        if not out.exists():
            subprocess.run(command, check=True)


def main() -> None:
    everything = [method for chains in CHAINS.values() for chain in chains for method in chain]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--methods", default=",".join(everything))
    parser.add_argument("--workers", type=int, default=1, help="subjects simulated at once")
    parser.add_argument("--install", action="store_true", help="replace the shipped weights")
    parser.add_argument("--fine-tune", type=float, help="minutes, from the shipped weights")
    options = parser.parse_args()
    work, methods = options.work.resolve(), options.methods.split(",")
    with ThreadPoolExecutor(options.workers) as pool:
        trainings = []
        for name, chains in CHAINS.items():
            if wanted := [c for chain in chains if (c := [m for m in chain if m in methods])]:
                cohort = simulate(name, work, options.workers)
                trainings += [
                    pool.submit(train_in_turn, chain, cohort, work, options.fine_tune)
                    for chain in wanted
                ]
        for training in trainings:
            training.result()
    for method in methods if options.install else []:
        models = open_bundle(method).folder / "models"
        first = open_bundle(method).denoiser().network.state_dict()
        shutil.copytree(work / "trained" / method / "models", models, dirs_exist_ok=True)
        if options.fine_tune:
            tuned = open_bundle(method).denoiser().network.state_dict()
            blend = {k: first[k] + TUNED_SHARE * (tuned[k] - first[k]) for k in tuned}
            save_weights(blend, models.parent)
        if method == "nle_orsnet":
            record_count_scale(work, COHORTS["humans"][0])


if __name__ == "__main__":
    main()
