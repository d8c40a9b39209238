"""How much of a lesion each method keeps, against the lesion's signal-to-noise ratio.

    python benchmarks/faint_lesions.py WORK [--methods anydose,runet_25d] [--snr 5,7,10]

Spheres, blurred to the scanner's resolution, are added to even tissue, and the noise under them
grows with the root of the activity. A lesion's SNR is its mean over the standard deviation of the
means of empty spheres of its size. "Kept" is its contrast over the true one, and "lost" is under
half. The real phantom is read from the folder in LOWPET_TEST_DATA, if that is set.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from held_out import cases, cohort_of
from scipy import ndimage, signal

from lowpet.bundles import open_bundle
from lowpet.metrics import LesionReader
from lowpet_data.boxes import bounding_box
from lowpet_data.formats import read_volume
from lowpet_data.reconstruction.blur import FWHM_PER_SIGMA
from lowpet_data.volume import Volume

DIAMETERS_IN_FWHM = (1.8, 2.2, 2.9)
REAL_FWHM_MM, REAL_SLICES = 4.5, slice(56, 72)


@dataclass(frozen=True)
class Scene:
    """A noisy scan, what it would be without noise, and the even tissue where lesions may go."""

    name: str
    scan: Volume
    truth: np.ndarray
    even: np.ndarray
    fwhm_mm: float

    @property
    def sigma_voxels(self) -> np.ndarray:
        return self.fwhm_mm / FWHM_PER_SIGMA / np.array(self.scan.spacing_mm)


def real_scene(public: Path) -> Scene:
    scan = read_volume(public / "nema-nu2-real" / "phantom.nii.gz")
    data, even = np.float32(scan.data), np.zeros(scan.data.shape, bool)
    section = ndimage.gaussian_filter(data[..., REAL_SLICES].mean(axis=2), 1.5)
    water = ndimage.binary_erosion(section > 0.6 * np.median(section[section > 800]), iterations=5)
    even[..., REAL_SLICES] = water[..., None]
    truth = np.where(ndimage.binary_dilation(even, iterations=3), data[even].mean(), data)
    return Scene("real phantom", replace(scan, data=data), truth, even, REAL_FWHM_MM)


def simulated_scenes(work: Path, seed: int, subjects: int) -> Iterator[Scene]:
    """Each at 10% of the counts with its own smooth noise, and with white noise of 40%."""
    rng = np.random.default_rng(seed)
    for group in ("mice", "torsos", "brains"):
        tenths = (case for case in cases(cohort_of(group, work, seed)) if case.scan.fraction == 0.1)
        for case in islice(tenths, subjects):
            truth, mask = case.truth, case.subject.mask
            level = np.median(truth[mask])
            spread = ndimage.maximum_filter(truth, 5) - ndimage.minimum_filter(truth, 5)
            even = ndimage.binary_erosion(mask, iterations=3) & (truth > 0.3 * level)
            even &= spread / (truth + 1e-9) < np.quantile(spread[even] / truth[even], 0.3)
            white = 0.4 * np.sqrt(level * np.abs(truth)) * rng.standard_normal(truth.shape)
            noisy = replace(case.low, data=np.float32(np.maximum(truth + white, 0)))
            yield Scene(f"{group}, smooth noise", case.low, truth, even, case.fwhm_mm)
            yield Scene(f"{group}, white noise", noisy, truth, even, case.fwhm_mm)


@dataclass(frozen=True)
class Lesion:
    centre: tuple[int, ...]
    inside: tuple[np.ndarray, ...]
    contrast: float


def with_lesions(
    scene: Scene, snr: float, count: int, rng: np.random.Generator
) -> tuple[Volume, np.ndarray, list[Lesion]]:
    """The scan and its truth with up to `count` lesions, five FWHM apart, and the lesions."""
    spacing, truth = np.array(scene.scan.spacing_mm), scene.truth
    reach = np.ceil(2.6 * scene.fwhm_mm / spacing).astype(int)
    offsets = np.stack(np.meshgrid(*(np.arange(-n, n + 1) for n in reach), indexing="ij"), -1)
    balls = [
        np.linalg.norm(offsets * spacing, axis=-1) <= size * scene.fwhm_mm / 2
        for size in DIAMETERS_IN_FWHM
    ]
    noise, box = scene.scan.data - truth, bounding_box(scene.even, reach)
    relative = noise[box] / np.sqrt(np.maximum(truth[box], 0.1 * truth[scene.even].min()))
    spreads = [
        signal.fftconvolve(relative, ball / ball.sum(), "same")[scene.even[box]].std()
        for ball in balls
    ]
    sites = np.argwhere(scene.even)
    sites = rng.permutation(sites[((sites >= reach) & (sites < truth.shape - reach)).all(axis=1)])
    added, lesions = np.zeros_like(truth), []
    while len(sites) and len(lesions) < count:
        centre, size = sites[0], len(lesions) % len(balls)
        sites = sites[np.linalg.norm((sites - centre) * spacing, axis=1) > 5 * scene.fwhm_mm]
        shape = ndimage.gaussian_filter(np.float32(balls[size]), scene.sigma_voxels)
        inside = tuple((centre + offsets[balls[size]]).T)
        contrast = snr * spreads[size] * np.sqrt(truth[inside].mean())
        added[*np.moveaxis(centre + offsets, -1, 0)] += contrast * shape / shape[balls[size]].mean()
        lesions.append(Lesion(tuple(centre), inside, contrast))
    noise = noise * np.sqrt(1 + added / np.maximum(truth, 0.5 * truth[scene.even].min()))
    return replace(scene.scan, data=np.float32(truth + added + noise)), truth + added, lesions


Method = Callable[[Scene, Volume], tuple[np.ndarray, np.ndarray | None]]


def method_named(name: str) -> Method:
    if name == "input":
        return lambda _, scan: (scan.data, None)
    if name == "Gaussian":
        return lambda scene, scan: (ndimage.gaussian_filter(scan.data, scene.sigma_voxels), None)
    denoiser = open_bundle(name).denoiser()
    if denoiser.gives_uncertainty:
        return lambda _, scan: tuple(each.data for each in denoiser.with_uncertainty(scan))
    return lambda _, scan: (denoiser(scan).data, None)


def lesion_rows(scene: Scene, methods: dict[str, Method], snr: float, seed: int) -> Iterator[dict]:
    scan, truth, lesions = with_lesions(scene, snr, 40, np.random.default_rng(seed))
    for name, method in methods.items():
        image, deviation = method(scene, scan)
        for lesion in lesions:
            kept = (image - scene.truth)[lesion.inside].mean() / lesion.contrast
            row = {"scene": scene.name, "snr": snr, "method": name, "kept": kept}
            if deviation is not None:
                at = lesion.centre
                row["covered"] = float(abs(image[at] - truth[at]) < 1.96 * deviation[at])
            yield row | {"lost": kept < 0.5}


def background(scene: Scene, method: Method) -> dict[str, float]:
    """Of the scan as it is. A false spot is as `lowpet compare` counts one."""
    image, deviation = method(scene, scene.scan)
    values, level = image[scene.even], scene.truth[scene.even].mean()
    reader = LesionReader(np.full_like(image, level), scene.scan.spacing_mm, mask=scene.even)
    row = {
        "CV": values.std() / values.mean(),
        "false spots": reader.invented(image),
        "highest 27 voxels": ndimage.uniform_filter(image, 3)[scene.even].max() / level - 1,
        "last slice": image[..., -1].sum() / scene.scan.data[..., -1].sum() - 1,
    }
    if deviation is not None:
        row["covered"] = (np.abs(values - level) < 1.96 * deviation[scene.even]).mean()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--methods", default="anydose")
    parser.add_argument("--snr", default="5,7,10")
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--subjects", type=int, default=3, help="of each simulated kind")
    parser.add_argument("--repeats", type=int, default=3, help="of the real phantom")
    options = parser.parse_args()
    methods = {n: method_named(n) for n in ("input", "Gaussian", *options.methods.split(","))}
    scenes = []
    if public := os.environ.get("LOWPET_TEST_DATA"):
        real = real_scene(Path(public))
        print(pd.DataFrame({n: background(real, m) for n, m in methods.items()}).T.round(3))
        scenes += [real] * options.repeats
    if options.subjects:
        scenes += simulated_scenes(options.work, options.seed, options.subjects)
    rows = pd.DataFrame(
        row
        for seed, scene in enumerate(scenes)
        for snr in map(float, options.snr.split(","))
        for row in lesion_rows(scene, methods, snr, seed)
    )
    figures = {"lesions": ("kept", "size"), "lost": ("lost", "sum"), "kept": ("kept", "mean")}
    if "covered" in rows:
        figures["covered"] = ("covered", "mean")
    print(rows.groupby(["snr", "scene", "method"]).agg(**figures).round(2).to_string())


if __name__ == "__main__":
    main()
