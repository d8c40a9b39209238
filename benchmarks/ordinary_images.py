"""A method on images as users have them: resampled, back-projected, masked, nearly empty, or with
most of their activity in one place.

    python benchmarks/ordinary_images.py WORK [--method anydose] [--seed 9000]

The error is NRMSE inside the body against the noise-free image that was treated in the same way,
as a share of the best Gaussian's.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from held_out import Case, best_gaussian, cases, cohort_of
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.transform import iradon, radon

from lowpet.bundles import open_bundle
from lowpet.metrics import nrmse
from lowpet_data.body import body_mask
from lowpet_data.boxes import bounding_box
from lowpet_data.volume import Volume


@dataclass(frozen=True)
class Image:
    """`finer` is how many voxels, along each axis, stand for one of the reconstruction's."""

    name: str
    noisy: np.ndarray
    truth: np.ndarray
    body: np.ndarray
    finer: tuple[float, float, float] = (1, 1, 1)


def _middle(case: Case, slices: int) -> Image:
    x, y, z = bounding_box(case.subject.mask, 6)
    middle = (z.start + z.stop) // 2
    box = x, y, slice(max(middle - slices // 2, 0), middle + slices // 2)
    return Image("", case.low.data[box], case.truth[box], case.subject.mask[box])


def resampled(case: Case) -> Iterator[Image]:
    for name, finer, order, degrees, slices in (
        ("3 times finer", (3, 3, 3), 1, 0, 24),
        ("4 times finer in plane", (4, 4, 1), 1, 0, 40),
        ("3.4 times finer, cubic, turned", (3.4, 3.4, 2), 3, 12, 24),
        ("3 times finer, nearest voxel", (3, 3, 2), 0, 0, 24),
    ):
        part = _middle(case, slices)
        shape = np.round(np.multiply(part.noisy.shape, finer)).astype(int)
        matrix = Rotation.from_euler("z", degrees, degrees=True).as_matrix() / finer
        offset = (np.array(part.noisy.shape) - 1) / 2 - matrix @ (shape - 1) / 2
        noisy, truth, body = (
            ndimage.affine_transform(np.float32(each), matrix, offset, shape, None, n, "nearest")
            for each, n in ((part.noisy, order), (part.truth, order), (part.body, 0))
        )
        yield Image(name, noisy, truth, body > 0, finer)


def back_projected(case: Case, rng: np.random.Generator) -> Iterator[Image]:
    """Slice by slice, by scikit-image, with as much background as signal in the counts."""
    part, angles = _middle(case, 32), np.arange(0, 180, 2)
    side = int(np.hypot(*part.truth.shape[:2]) * 0.9)
    pad = [((side - n) // 2, (side - n + 1) // 2) for n in part.truth.shape[:2]] + [(0, 0)]
    inside = np.hypot(*(np.indices((side, side)) - side // 2)) < side / 2 - 1
    activity, body = np.pad(part.truth, pad) * inside[..., None], np.pad(part.body, pad)
    lines = np.stack([radon(np.maximum(plane, 0), angles) for plane in activity.transpose(2, 0, 1)])
    for name, window, counts in (("FBP, Hann", "hann", 20), ("FBP, ramp, low counts", "ramp", 4)):
        gain = counts / lines.mean()
        drawn = (rng.poisson(gain * lines + counts / 3) - counts / 3) / gain
        noisy, truth = (
            np.stack([iradon(plane, angles, filter_name=window) for plane in sinograms], -1)
            for sinograms in (drawn, lines)
        )
        yield Image(name, np.float32(noisy), np.float32(truth), body)


def with_hot_spot(case: Case) -> Iterator[Image]:
    """A ball of 1% of the body's volume. The error is taken more than two FWHM from it."""
    body, spacing = case.subject.mask, np.array(case.low.spacing_mm)
    deep = np.argwhere(ndimage.binary_erosion(body, iterations=5))
    away_mm = np.linalg.norm(
        (np.indices(body.shape).T - deep[deep[:, 2].argmin()]) * spacing, axis=-1
    ).T
    radius_mm = np.cbrt(0.01 * body.sum() * spacing.prod() * 3 / 4 / np.pi)
    ball = ndimage.gaussian_filter(np.float32(away_mm < radius_mm), case.fwhm_mm / 2.355 / spacing)
    noise, floor = case.low.data - case.truth, 0.5 * np.median(case.truth[body])
    for share in (0.9, 0.98):
        added = ball * case.truth.sum() / ball.sum() * share / (1 - share)
        noisy = case.truth + added + noise * np.sqrt(1 + added / np.maximum(case.truth, floor))
        rest = body & (away_mm > radius_mm + 2 * case.fwhm_mm)
        yield Image(f"{share:.0%} in a bladder", np.float32(noisy), case.truth + added, rest)


def masked(case: Case) -> Iterator[Image]:
    body = case.subject.mask
    hotter_half = body & (case.truth > np.median(case.truth[body]))
    for name, mask in (("masked to the body", body), ("masked to its hotter half", hotter_half)):
        yield Image(name, case.low.data * mask, case.truth * mask, mask)


def near_empty(case: Case, rng: np.random.Generator) -> Iterator[Image]:
    truth, body = case.truth, case.subject.mask
    yield Image(f"{case.scan.fraction:.2%} of the counts", case.low.data, truth, body)
    counts = 100 * case.scan.fraction / truth[body].mean()
    noisy = np.float32(rng.poisson(counts * np.maximum(truth, 0)) / counts)
    yield Image(f"{100 * case.scan.fraction:g} counts a voxel", noisy, truth, body)


def images(work: Path, seed: int) -> Iterator[tuple[str, Volume, Image]]:
    rng = np.random.default_rng(seed)
    for group in ("mice", "torsos", "brains"):
        case = next(c for c in cases(cohort_of(group, work, seed)) if c.scan.fraction == 0.1)
        for kind in (
            resampled(case),
            back_projected(case, rng),
            with_hot_spot(case),
            masked(case),
        ):
            yield from ((group, case.low, image) for image in kind)
    for case in cases(cohort_of("near-empty", work, seed)):
        group = "mice" if case.scan.subject.startswith("mouse") else "brains"
        yield from ((group, case.low, image) for image in near_empty(case, rng))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--method", default="anydose")
    parser.add_argument("--seed", type=int, default=9000)
    options = parser.parse_args()
    denoiser, rows = open_bundle(options.method).denoiser(), []
    for group, scan, image in images(options.work, options.seed):
        noisy, truth, body = image.noisy, image.truth, image.body
        affine = scan.affine / [*image.finer, 1]
        result = denoiser(replace(scan, data=noisy, affine=affine)).data
        row = {
            "error": nrmse(result, truth, body) / best_gaussian(noisy, truth, body, image.finer),
            "body's mean": result[body].mean() / noisy[body].mean() - 1,
        }
        if "masked" in image.name:
            row["zeros filled"] = np.count_nonzero(result[~body])
        if "bladder" in image.name:
            row["in default mask"] = body_mask(noisy)[body].mean()
        rows.append({"image": image.name, "group": group, **row})
    table = pd.DataFrame(rows).pivot_table(index="image", columns="group", sort=False)
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
