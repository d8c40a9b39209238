"""What the noise-level embedding of Li et al. 2022 gains, with true and with estimated levels.

Every step is skipped if its output exists, so the same command goes on after a stop. It trains in
bfloat16, which is slow on a CPU that lacks that type.
"""

import argparse
import shutil
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import papers
import torch
from ablation_patients import simulate_patients
from scipy import stats

import lowpet
from lowpet.bundles import Bundle, open_bundle
from lowpet.bundles.weights import save_weights
from lowpet.inference.counts import CountScale
from lowpet.inference.regions import body_box
from lowpet.metrics import score
from lowpet.networks import ORSNet
from lowpet.study.subject import ScoredSubject
from lowpet_data.body import tissue_level
from lowpet_data.cohort import Pair, read_cohort
from lowpet_data.outputs import staged
from lowpet_data.scanners import PRESETS

METHOD, SEEDS, SLICES = "nle_orsnet", (1, 2, 3), 32
_CLINICAL = PRESETS["clinical"]
SCANNER = replace(
    _CLINICAL,
    ring_z_mm=_CLINICAL.ring_z_mm[6:-6],
    live=_CLINICAL.live[6:-6],
    max_ring_difference=10,
)
# The embedding is new, so it learns at the rate of a new network.
_GROUPS = (
    "$[{'params': [p], 'lr': %s} if 'embedding' in name else {'params': [p]} "
    "for name, p in @network_def.named_parameters()]"
)
_LEVEL_WEIGHT = "embedding.hidden.weight"
ARMS: dict[str, dict[str, Any]] = {
    "none": {"network_def#embedding": False},
    # The control for the embedding's extra weights: those that read the level stay at zero.
    "constant": {
        "train#sampler#add_counts": False,
        "optimizer#params": _GROUPS % f"2e-3 * (name != '{_LEVEL_WEIGHT}')",
    },
    "estimated": {"train#sampler#add_counts": False},
    "true": {},
}
# The last weights of an unbroken run, so that the arms of one seed see the same patches.
RECIPE = {
    "minutes": None,
    "epochs": 1,
    "learning_rate": 5e-4,
    "optimizer#params": _GROUPS % "2e-3",
    "train#inferer#cpu_bfloat16": True,
    "train#dataset#validation_share": 0,
    "validator#batches": 1,
    "validator#keep_best": False,
    "train#trainer#train_handlers": "$[@clipper, @budget, @scheduler, @validator, @writer]",
}
WRONG_COUNTS = (1 / 16, 1 / 4, 1 / 2, 2, 4, 16)
SCORES = {"psnr": "PSNR, dB", "ssim": "SSIM", "psnr_noise_free": "PSNR against noise-free, dB"}


@dataclass(frozen=True)
class Study:
    out: Path
    training: Path
    test: Path
    batch: int

    def trained(self, name: str, start: Path, seed: int, arm: str, steps: int) -> Bundle:
        if not (folder := self.out / name).exists():
            size = {"steps_per_epoch": steps, "batch_size": self.batch}
            overlay = RECIPE | size | ARMS[arm]
            options: dict[str, Any] = {"init": start, "seed": seed, "tracking": False}
            lowpet.train(METHOD, self.training, folder, overlay=overlay, **options)
        return open_bundle(folder)

    def start(self, name: str, source: Bundle, seed: int, arm: str) -> Path:
        """The backbone of `source` and, if the arm has one, an embedding that does nothing yet."""
        if not (folder := self.out / "starts" / name).exists():
            torch.manual_seed(seed)
            weights = ORSNet(embedding=arm != "none").state_dict()
            known = source.denoiser().network.state_dict()
            weights |= {key: value for key, value in known.items() if "embedding" not in key}
            if arm != "none":
                weights["embedding.output.weight"].zero_()
                weights["embedding.output.bias"].chunk(2)[1].zero_()
            if arm == "constant":
                weights[_LEVEL_WEIGHT].zero_()
            with staged(folder, overwrite=False) as new:
                shutil.copytree(source.folder / "configs", new / "configs")
                save_weights(weights, new)
        return folder

    def scored(self, bundle: Bundle, counts_times: float) -> pd.DataFrame:
        """A row for each test subject. The network is told so many times their true counts."""
        file = self.out / "scores" / f"{bundle.name}_x{counts_times:g}.csv"
        if not file.exists():
            network = bundle.denoiser({"device": "cpu"}).network
            scale = CountScale.of_record(bundle.training).per_count
            per_event = counts_times and counts_times / scale["events"]
            rows = [_scores(network, pair, per_event) for pair in read_cohort(self.test).pairs()]
            with staged(file, overwrite=False) as new:
                pd.DataFrame(rows).to_csv(new, index=False)
        return pd.read_csv(file)


@torch.no_grad()
def _scores(network: ORSNet, pair: Pair, counts_per_event: float) -> dict[str, float]:
    """Of the network alone, as in the paper, on the bed's middle slices."""
    subject = ScoredSubject(pair.full, "noise_free")
    low = subject.read(pair.low.image).data
    x, y, _ = box = body_box(low)
    level = tissue_level(low[box])
    per_unit = counts_per_event * pair.low.counts / (low[box].clip(0).sum() / level)
    first = (low.shape[2] - SLICES) // 2
    box = x, y, slice(first, first + SLICES)
    image = torch.tensor(low[box] / level).float()
    result = network.restore(torch.stack([image, torch.full_like(image, per_unit)])[None])
    denoised, mask = result[0, 0].numpy() * level, subject.ranking_mask[box]
    return score(denoised, subject.full.data[box], mask) | {
        "psnr_noise_free": score(denoised, subject.noise_free[box], mask)["psnr"],
        "psnr_input": score(low[box], subject.full.data[box], mask)["psnr"],
    }


def interval(gains: np.ndarray) -> tuple[float, float, float]:
    """The mean of [seed, subject] gains and its 95% interval, with both drawn at random.

    The variances of the seeds' means and of the subjects' add up, with Welch's degrees of freedom.
    Each holds their interaction, so the interval errs on the wide side.
    """
    means = [each for each in (gains.mean(0), gains.mean(1)) if len(each) > 1]
    parts = np.array([each.var(ddof=1) / len(each) for each in means])
    freedom = parts.sum() ** 2 / (parts**2 / [len(each) - 1 for each in means]).sum()
    half = stats.t.ppf(0.975, freedom) * np.sqrt(parts.sum())
    return gains.mean(), gains.mean() - half, gains.mean() + half


def _gains(name: str, ours: list[pd.DataFrame], theirs: list[pd.DataFrame]) -> list[str]:
    row = [name]
    for column in SCORES:
        gains = np.array([a[column] - b[column] for a, b in zip(ours, theirs, strict=True)])
        digits = 4 if column == "ssim" else 3
        mean, low, high = (f"{each:+.{digits}f}" for each in interval(gains))
        row.append(f"{mean} ({low} to {high})")
    return row


def tables(study: Study, bundles: dict[str, list[Bundle]]) -> list[str]:
    arms = {arm: [study.scored(b, arm == "true") for b in own] for arm, own in bundles.items()}
    means = [[arm, *pd.concat(own)[[*SCORES]].mean().round(4)] for arm, own in arms.items()]
    pairs = combinations(reversed(arms), 2)
    gains = [_gains(f"{a} over {b}", arms[a], arms[b]) for a, b in pairs]
    untold = [study.scored(bundle, 0) for bundle in bundles["true"]]
    wrong = [_gains("nothing: it estimates", untold, arms["true"])]
    for times in WRONG_COUNTS:
        told = [study.scored(bundles["true"][0], times)]
        wrong.append(_gains(f"{times:g} x the counts (one seed)", told, arms["true"][:1]))
    counts = [pair.low.counts / 1e6 for pair in read_cohort(study.test).pairs()]
    title = (
        f"{len(counts)} test subjects of {min(counts):.1f} to {max(counts):.1f} million events, "
        f"whose PSNR is {arms['none'][0].psnr_input.mean():.2f} dB"
    )
    return [
        papers.table(title, ["Level", *SCORES.values()], means),
        papers.table("Gains, with 95% intervals", ["Level", *SCORES.values()], gains),
        papers.table("What the true arm gains if it is told", ["Told", *SCORES.values()], wrong),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to work in")
    parser.add_argument("--steps", type=int, nargs=2, default=[600, 700], help="shared, each arm")
    parser.add_argument("--batch", type=int, default=2, help="patches in each step")
    parser.add_argument("--subjects", type=int, nargs=2, default=[30, 20], help="training, test")
    options = parser.parse_args()
    cohorts = [
        simulate_patients(
            options.out / name, seed=seed, subjects=count, realizations=draws, scanner=SCANNER
        )
        for name, seed, count, draws in zip(
            ("training", "test"), (2024, 2025), options.subjects, (2, 1), strict=True
        )
    ]
    size = "{}+{}_steps_of_{}_{}+{}_subjects".format(
        *options.steps, options.batch, *options.subjects
    )
    study = Study(options.out / size, *cohorts, options.batch)
    # The shipped backbone has seen far more patches than a CPU can, but has leant on its embedding.
    # So it first learns to do without one, and every arm starts from there.
    shipped = study.start("shared", open_bundle(METHOD), 0, "none")
    shared = study.trained("shared", shipped, 0, "none", options.steps[0])
    bundles: dict[str, list[Bundle]] = {arm: [] for arm in ARMS}
    for seed in SEEDS:
        for arm, own in bundles.items():
            name = f"{arm}_{seed}"
            start = study.start(name, shared, seed, arm)
            own.append(study.trained(name, start, seed, arm, options.steps[1]))
            study.scored(own[-1], arm == "true")
    text = "\n\n".join(tables(study, bundles)) + "\n"
    (study.out / "tables.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
