"""Measure `anydose` on dynamic and gated scans, beside HYPR-LR and beside each frame alone.

    python benchmarks/dynamic.py WORK [--bundle FOLDER] [--seed 9400] [--only PART ...]

Errors are against the noise-free reconstruction, inside the mask. No setting was chosen on a seed
from 9400 up. HYPR-LR gets the kernel that is best for each figure, on the very scan that is scored.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from dynamic_scans import SCANS, Scene, scene
from scipy import ndimage

from lowpet.bundles import open_bundle
from lowpet.inference.denoiser import Denoiser
from lowpet.metrics.curves import region_curves
from lowpet_data.phantoms import ORGAN_NAMES
from lowpet_data.volume import Volume

Scenes = Callable[[str], Scene]
ALONE = {"joint_frames": False}
KERNEL_SIGMAS = (0.8, 1.0, 1.2, 1.4, 1.7, 2.0, 2.4, 3.0)
JUMP_VOXELS = 3
LEAST_ORGAN_VOXELS, LEAST_LESION_VOXELS = 150, 8
# Before the tracer has reached this share of an organ's peak, a relative error means little.
ARRIVED = 0.2


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def hypr_lr(scan: Volume, sigma: float) -> np.ndarray:
    """The composite, times the smoothed frame over the smoothed composite."""
    composite = scan.data @ np.float32([frame.duration_s for frame in scan.frames])
    smooth = np.maximum(ndimage.gaussian_filter(composite, sigma), 1e-9 * composite.max())
    return (composite / smooth)[..., None] * ndimage.gaussian_filter(
        scan.data, sigma, axes=(0, 1, 2)
    )


def frame_errors(image: np.ndarray, case: Scene) -> np.ndarray:
    clean = case.clean[case.mask]
    return np.linalg.norm(image[case.mask] - clean, axis=0) / np.linalg.norm(clean, axis=0)


def curves(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return region_curves(Volume(image, np.eye(4)), labels)


def large_regions(labels: np.ndarray, case: Scene, least_voxels: int) -> np.ndarray:
    labels = labels * case.mask
    return labels * (np.bincount(labels.ravel()) >= least_voxels)[labels]


def figures(image: np.ndarray, case: Scene) -> dict[str, float]:
    """A lesion's error is the RMS of its curve's error over the RMS of its curve."""
    clean = case.clean[case.mask].astype(float)
    error, lesions = (
        image[case.mask] - clean,
        large_regions(case.lesions, case, LEAST_LESION_VOXELS),
    )
    true, found = curves(case.clean, lesions), curves(image, lesions)
    by_lesion = np.linalg.norm(found - true, axis=1) / np.linalg.norm(true, axis=1)
    return {
        "mean frame NRMSE": frame_errors(image, case).mean(),
        "4D NRMSE": np.linalg.norm(error) / np.linalg.norm(clean),
        "Ki NRMSE": np.linalg.norm(error @ case.patlak) / np.linalg.norm(clean @ case.patlak),
        "lesion curves": np.sqrt(np.nanmean(by_lesion**2)),
    }


def organ_bias(images: list[np.ndarray], case: Scene) -> dict[str, object]:
    """What denoising adds to each organ's mean in each frame, averaged over the realisations.

    Each is taken against its own noisy scan, which cancels most of the noise.
    """
    organs = large_regions(case.organs * (case.lesions == 0), case, LEAST_ORGAN_VOXELS)
    true = curves(case.clean, organs)
    pairs = zip(images, case.noisy, strict=True)
    changes = np.array([curves(image - noisy.data, organs) / true for image, noisy in pairs])
    counted = true >= ARRIVED * true.max(axis=1, keepdims=True)
    bias = np.where(counted, changes.mean(axis=0), np.nan)
    error = changes.std(axis=0, ddof=1) / np.sqrt(len(images))
    worst = np.unravel_index(np.nanargmax(np.abs(bias)), bias.shape)
    blood = bias[ORGAN_NAMES.index("blood") - 1]
    return {
        "points": counted.sum(),
        "within 3%": (np.abs(bias[counted]) <= 0.03).mean(),
        "worst": bias[worst],
        "its SE": error[worst],
        "where": f"{ORGAN_NAMES[worst[0] + 1]}, frame {worst[1] + 1}",
        "blood, first minute": np.nanmean(blood[:6]),
        "blood, worst": blood[np.nanargmax(np.abs(blood))],
    }


def errors(joint: Denoiser, alone: Denoiser, scenes: Scenes, kind: str) -> None:
    """On the first realisation, but for the organs' bias."""
    rows, biases, others = {}, {}, {}
    for name in (name for name in SCANS if name.startswith(kind)):
        case = scenes(name)
        scan, singly = case.noisy[0], alone(case.noisy[0]).data
        image, deviation = (each.data for each in joint.with_uncertainty(scan))
        hypr = pd.DataFrame([figures(hypr_lr(scan, sigma), case) for sigma in KERNEL_SIGMAS]).min()
        rows[name, "input"], rows[name, "HYPR-LR"] = figures(scan.data, case), hypr.to_dict()
        rows[name, "alone"], rows[name, "joint"] = figures(singly, case), figures(image, case)
        rows[name, "joint / HYPR-LR"] = (pd.Series(rows[name, "joint"]) / hypr).to_dict()
        biases[name] = organ_bias([image, *(joint(each).data for each in case.noisy[1:])], case)
        cover = (np.abs(image - case.clean) < 1.96 * deviation)[case.mask].mean(axis=0)
        # A frame that is denoised alone moves with the subject, so its error stays the same.
        back = _jumped(joint(replace(scan, data=_jumped(scan.data, 1))).data, -1)
        others[name] = {
            "worst frame / alone": (frame_errors(image, case) / frame_errors(singly, case)).max(),
            "with a jump": (frame_errors(back, case) / frame_errors(singly, case)).max(),
            "95% cover": cover.mean(),
            "in the worst frame": cover.min(),
        }
    show("Errors", pd.DataFrame(rows).T)
    show("Bias of organ curves", pd.DataFrame.from_dict(biases, orient="index"))
    show("Against each frame alone, and the uncertainty", pd.DataFrame(others).T)


def _jumped(data: np.ndarray, direction: int) -> np.ndarray:
    moved, half = data.copy(order="F"), data.shape[3] // 2
    moved[..., half:] = np.roll(data[..., half:], direction * JUMP_VOXELS, axis=0)
    return moved


def gates(joint: Denoiser, alone: Denoiser, scenes: Scenes) -> None:
    case = scenes("gated mouse")
    image, singly = (denoiser(case.noisy[0]).data for denoiser in (joint, alone))
    heart = ndimage.binary_dilation(case.organs == ORGAN_NAMES.index("myocardium"), iterations=2)
    ratios = {
        name: frame_errors(image, part) / frame_errors(singly, part)
        for name, part in {"body": case, "heart": replace(case, mask=heart)}.items()
    }
    show("Error in each gate, as a share of that alone", pd.DataFrame(ratios).T)


def _cost(bundle: str, overrides: dict, frames: int, work: Path, seed: int) -> dict[str, float]:
    """A mouse in its scanner's whole field of view, with fresh noise in each frame."""
    case, denoiser = scene("mouse 1", work, seed), open_bundle(bundle).denoiser(overrides)
    clean, affine, rng = np.maximum(case.clean, 0), case.noisy[0].affine, np.random.default_rng(0)
    data = np.zeros((130, 130, clean.shape[2], frames), np.float32, order="F")
    for index in range(frames):
        frame = clean[..., index * clean.shape[3] // frames]
        counts = rng.poisson(frame * (3 / frame.mean())) * (frame.mean() / 3)
        data[30 : 30 + frame.shape[0], 30 : 30 + frame.shape[1], :, index] = counts
    data += 0  # so that the empty pages are in memory too
    denoiser(Volume(data[40:72, 40:72, :16, 0], affine))
    before_kib, start_s = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    denoiser(Volume(data, affine))
    added = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib)
    return {"CPU, s": time.process_time() - start_s, "memory / image": 1 + added / data.nbytes}


def costs(bundle: str, work: Path, seed: int) -> None:
    """Each in a process of its own. The memory counts the scan and the result."""
    runs = {"40 alone": (ALONE, 40), "40 joint": ({}, 40), "400 joint": ({}, 400)}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = {name: pool.apply(_cost, (bundle, *run, work, seed)) for name, run in runs.items()}
    show("Cost", pd.DataFrame(rows).T)


def main() -> None:
    parts = ["costs", "gates", "mouse", "brain"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--bundle", default="anydose")
    parser.add_argument("--seed", type=int, default=9400)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    # First, since a child process starts from its parent's peak of memory.
    if "costs" in options.only:
        costs(options.bundle, options.work, options.seed)
    bundle = open_bundle(options.bundle)
    denoisers = bundle.denoiser(), bundle.denoiser(ALONE)
    scenes = partial(scene, work=options.work, seed=options.seed)
    if "gates" in options.only:
        gates(*denoisers, scenes)
    for kind in ("mouse", "brain"):
        if kind in options.only:
            errors(*denoisers, scenes, kind)


if __name__ == "__main__":
    main()
