"""Whether lesions that `lowpet validate` adds to an image behave like lesions that were scanned.

    python benchmarks/validation.py [--methods gaussian,anydose] [--phantoms mouse,torso]

A subject is simulated, and `validate` plans and adds its lesions with nothing but that image. The
same spheres are then put into the phantom, their counts are drawn and added to the scan's own, and
the sum is reconstructed. Both recoveries are a method's result with the lesions less its result
without, over the lesion's noise-free rise in the image. A second realisation of the scan gives the
noise that was truly removed.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from lowpet.bundles import open_bundle
from lowpet.validation.lesions import FAINT_SNR, Lesion, voxels_of
from lowpet.validation.scene import Design, Scene
from lowpet.validation.spheres import ball
from lowpet.validation.trial import KEPT, Method, method_of, run_trial
from lowpet_data.phantoms import Phantom
from lowpet_data.simulation.expectation import Expectation, expect
from lowpet_data.simulation.plan import SimulationPlan
from lowpet_data.simulation.subject import SimulatedSubject
from lowpet_data.volume import Volume

DESIGN = Design(contrasts=(1.5, 2.0, 4.0))
OSEM = {"algorithm": "osem", "iterations": 5, "subsets": 8}
# A tenth of the counts of the held-out mice and torsos.
PLANS = {
    "mouse": {"counts": 5.5e6, "changes": {"margin_mm": 5}},
    "torso": {"counts": 1.4e8, "settings": OSEM},
}


@dataclass(frozen=True)
class Case:
    """`scanned` has, for each of the scene's rounds, the noisy and the noise-free image."""

    scene: Scene
    second: Volume
    truth: Volume
    scanned: list[list[Volume]]
    fwhm_mm: float


def with_spheres(phantom: Phantom, scene: Scene, lesions: list[Lesion]) -> Phantom:
    activity, step_mm = phantom.activity.copy(), np.array(phantom.grid.voxel_mm)
    for lesion in lesions:
        centre = apply_affine(np.linalg.inv(phantom.grid.affine), scene.place_mm(lesion.voxel))
        voxels = ball(lesion.diameter_mm + 3 * step_mm.max(), step_mm) + np.rint(centre).astype(int)
        voxels = voxels[((voxels >= 0) & (voxels < activity.shape)).all(axis=1)]
        outside_mm = np.linalg.norm((voxels - centre) * step_mm, axis=1) - lesion.diameter_mm / 2
        share = np.clip(0.5 - outside_mm / step_mm.mean(), 0, 1)
        activity[*voxels.T] += (lesion.contrast - 1) * lesion.level * share
    return replace(phantom, activity=activity)


def expected_prompts(subject: SimulatedSubject, phantom: Phantom, plain: Expectation) -> list:
    """Each bed's, on the scanner of `plain`, whose sensitivity its calibration records."""
    scan = expect(phantom, plain.protocol, subject.rng("detectors"))
    scale = scan.corrections.calibration / plain.corrections.calibration
    return [bed.prompts[0] * scale for bed in scan.acquisition.beds]


def reconstructed(plain: Expectation, scans: list[list[np.ndarray]]) -> list[Volume]:
    beds = tuple(
        replace(bed, prompts=list(prompts), delayeds=[bed.delayeds[0]] * len(scans))
        for bed, *prompts in zip(plain.acquisition.beds, *scans, strict=True)
    )
    acquisition = replace(plain.acquisition, beds=beds, fractions=(1.0,) * len(scans))
    return plain.reconstruct(acquisition)


def simulate(name: str, rounds: int, seed: int) -> Case:
    ((subject, protocol),) = SimulationPlan(phantoms=[name], seed=seed, **PLANS[name]).scans(
        as_images=True
    )
    phantom, plain = subject.scan(protocol)
    rng, means = subject.rng("counts"), [bed.prompts[0] for bed in plain.acquisition.beds]
    counts, again = ([rng.poisson(mean).astype(np.uint16) for mean in means] for _ in range(2))
    scan, second, truth = reconstructed(plain, [counts, again, means])
    scene = Scene(scan, DESIGN)
    scene.rounds, scanned = scene.rounds[:rounds], []
    for lesions in scene.rounds:
        more = expected_prompts(subject, with_spheres(phantom, scene, lesions), plain)
        noisy = [
            own + rng.poisson(np.maximum(after - before, 0)).astype(np.uint16)
            for own, before, after in zip(counts, means, more, strict=True)
        ]
        scanned.append(reconstructed(plain, [noisy, more]))
    return Case(scene, second, truth, scanned, protocol.scanner.fwhm_mm)


def compare(case: Case, method: Method) -> tuple[pd.DataFrame, dict[str, float]]:
    scene = case.scene

    def boxed(volume: Volume) -> np.ndarray:
        return volume.on_grid_of(scene.scan).data[scene.box]

    def apply(volume: Volume) -> tuple[np.ndarray, np.ndarray | None]:
        image, deviation = method(volume.on_grid_of(scene.scan))
        return image[scene.box], None if deviation is None else deviation[scene.box]

    trial, baseline, rows = run_trial(scene, method), apply(scene.scan)[0], []
    for lesions, (noisy, noise_free) in zip(scene.rounds, case.scanned, strict=True):
        (image, deviation), truth = apply(noisy), boxed(noise_free)
        added, kept = truth - boxed(case.truth), image - baseline
        for lesion in lesions:
            inside = tuple(voxels_of(lesion, scene.tissue).T)
            error = abs(image[lesion.voxel] - truth[lesion.voxel])
            rows.append(
                {
                    "scanned": kept[inside].mean() / added[inside].mean(),
                    "scanned_rise": added[inside].mean() / lesion.rise,
                    "scanned_covered": np.nan
                    if deviation is None
                    else float(error <= 1.96 * deviation[lesion.voxel]),
                }
            )
    at = tuple(scene.even_voxels.T)
    noise = (boxed(scene.scan) - boxed(case.second))[at].std()
    removed = 1 - (baseline - apply(case.second)[0])[at].std() / noise
    figures = {**trial.figures, "truly_removed": removed}
    return pd.DataFrame(trial.lesions).join(pd.DataFrame(rows)), figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="gaussian,anydose")
    parser.add_argument("--phantoms", default="mouse,torso")
    parser.add_argument("--rounds", type=int, default=12, help="of lesions to scan, at most")
    parser.add_argument("--seed", type=int, default=9000)
    options = parser.parse_args()
    methods = {n: method_of(open_bundle(n).denoiser()) for n in options.methods.split(",")}
    for name in options.phantoms.split(","):
        case = simulate(name, options.rounds, options.seed)
        estimate = case.scene.tissue.fwhm_mm
        print(f"\n{name}: {estimate:.2f} mm estimated, {case.fwhm_mm} mm nominal")
        for method_name, method in methods.items():
            rows, figures = compare(case, method)
            print(f"\n{method_name}:", {key: round(float(v), 3) for key, v in figures.items()})
            print(means(rows).round(2).to_string(), flush=True)


def means(rows: pd.DataFrame) -> pd.DataFrame:
    """Of all lesions, of each size, and of each band of SNR."""
    rows = rows.assign(scanned_kept=rows["scanned"] >= KEPT)
    columns = ["recovery", "scanned", "kept", "scanned_kept", "covered", "scanned_covered"]
    bands = pd.cut(rows["snr"], [0, *FAINT_SNR, np.inf]).map("SNR {}".format)
    groupings = pd.Series("all", rows.index), rows["diameter_mm"].map("{:4g} mm".format), bands
    groups = [rows.groupby(each.rename(None), observed=True) for each in groupings]
    return pd.concat(g[[*columns, "scanned_rise"]].mean().assign(lesions=g.size()) for g in groups)


if __name__ == "__main__":
    main()
