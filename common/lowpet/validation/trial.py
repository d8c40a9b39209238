"""One method on one scan: what it keeps of the lesions, and what else it removes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from lowpet.metrics.removed import removed_in_sd
from lowpet.validation.lesions import FAINT_SNR, Lesion, box_around, lesion_image, voxels_of
from lowpet.validation.noise import robust_sd
from lowpet.validation.scene import Scene
from lowpet_data.errors import InputError
from lowpet_data.volume import Volume

if TYPE_CHECKING:
    from lowpet.inference.denoiser import Denoiser

INPUT = "input"
KEPT = 0.5
UNEXPLAINED_SD = 6.0
WORST_CASES = 4
_Z95 = 1.96
_PROBE_SHARE = 0.3
_PICTURE_REACH_IN_FWHM = 5

# From a scan to its denoised voxels and, if the method gives them, their standard deviations.
Method = Callable[[Volume], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class Case:
    """Transverse slices through a place, before and after a method. A lesion's case also has the
    lesion itself, and what was kept of it. `badness` orders the cases of one kind."""

    badness: float
    caption: str
    before: np.ndarray
    after: np.ndarray
    aspect: float
    added: np.ndarray | None = None
    kept: np.ndarray | None = None


@dataclass(frozen=True)
class Trial:
    """`lesions` has a row for each, and `figures` are of the scan as it is."""

    lesions: list[dict[str, Any]]
    figures: dict[str, float]
    worst_lesions: list[Case]
    worst_spots: list[Case]


def untreated(scan: Volume) -> tuple[np.ndarray, None]:
    return scan.data, None


def method_of(denoiser: "Denoiser") -> Method:
    def method(scan: Volume) -> tuple[np.ndarray, np.ndarray | None]:
        if denoiser.gives_uncertainty:
            image, deviation = denoiser.with_uncertainty(scan)
            return image.data, deviation.data
        return denoiser(scan).data, None

    return method


def run_trial(scene: Scene, method: Method) -> Trial:
    """A lesion is read against the denoised scan without it, so no anatomy is taken for it."""

    def apply(image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        result, deviation = method(scene.whole(image))
        if not np.isfinite(result := result[scene.box]).all():
            raise InputError("a method gave values that are not finite")
        return result, None if deviation is None else deviation[scene.box]

    baseline, _ = apply(scene.tissue.image)
    rows, cases = [], []
    for lesions in scene.rounds:
        before = scene.with_lesions(lesions)
        after, deviation = apply(before)
        kept = after - baseline
        for lesion in lesions:
            rows.append(_row(scene, lesion, before, kept, deviation))
            if lesion.snr >= FAINT_SNR[0]:
                cases.append(_lesion_case(scene, lesion, rows[-1]["recovery"], before, after, kept))
    # How much of a little more noise gets through says how much is removed, whatever the anatomy.
    probe = _PROBE_SHARE * scene.noise * scene.tissue.body
    passed = apply(scene.tissue.image + probe)[0] - baseline
    at, body = tuple(scene.even_voxels.T), scene.tissue.body
    grain = scene.tissue.noise.grain[at]
    spots, worst_spots = _unexplained(scene, baseline)
    totals = [image.sum(where=body, dtype=float) for image in (baseline, scene.tissue.image)]
    let_through = robust_sd(passed[at] / grain) / robust_sd(probe[at] / grain)
    figures = {
        "noise_removed": round(1 - let_through, 4),
        "activity_change": float(totals[0] / totals[1] - 1),
        **spots,
    }
    return Trial(rows, figures, worst(cases), worst_spots)


def worst(cases: list[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: -case.badness)[:WORST_CASES]


def _row(
    scene: Scene, lesion: Lesion, before: np.ndarray, kept: np.ndarray, deviation: np.ndarray | None
) -> dict[str, Any]:
    inside = tuple(voxels_of(lesion, scene.tissue).T)
    recovery = float(kept[inside].sum() / (before[inside] - scene.tissue.image[inside]).sum())
    height = lesion_image(lesion, scene.tissue, 0)[1].item()
    error = abs(kept[lesion.voxel] - height)
    return {
        "diameter_mm": float(lesion.diameter_mm),
        "contrast": float(lesion.contrast),
        "snr": lesion.snr,
        "recovery": recovery,
        "kept": int(recovery >= KEPT),
        "rise": lesion.rise / lesion.level,
        "covered": np.nan if deviation is None else float(error <= _Z95 * deviation[lesion.voxel]),
        "kind": lesion.kind,
        **dict(zip(("x_mm", "y_mm", "z_mm"), scene.place_mm(lesion.voxel).tolist(), strict=True)),
    }


def _unexplained(scene: Scene, denoised: np.ndarray) -> tuple[dict[str, float], list[Case]]:
    """How many places lost or gained more than noise explains, and the worst of them."""
    tissue = scene.tissue
    sigmas = 0.6 * tissue.fwhm_mm / tissue.spacing_mm
    scores = removed_in_sd(tissue.image - denoised, tissue.body, sigmas)
    counts, cases = {}, []
    for name, sign in {"removed": 1, "added": -1}.items():
        parts, counts[f"spots_{name}"] = ndimage.label(sign * scores > UNEXPLAINED_SD)
        for box in ndimage.find_objects(parts):
            own = sign * scores[box]
            voxel = np.add(np.unravel_index(own.argmax(), own.shape), [side.start for side in box])
            place = ", ".join(f"{value:.1f}" for value in scene.place_mm(voxel.tolist()))
            caption = f"{own.max():.0f} SD {name} at RAS {place} mm"
            around = box_around(voxel.tolist(), tissue, _PICTURE_REACH_IN_FWHM * tissue.fwhm_mm)
            before, after = (
                each[*around[:2], voxel[2]].copy() for each in (tissue.image, denoised)
            )
            cases.append(Case(float(own.max()), caption, before, after, _aspect(scene)))
    return counts, worst(cases)


def _lesion_case(scene: Scene, lesion: Lesion, recovery: float, *images: np.ndarray) -> Case:
    reach_mm = max(_PICTURE_REACH_IN_FWHM * scene.tissue.fwhm_mm, lesion.diameter_mm)
    box, added = lesion_image(lesion, scene.tissue, (reach_mm, reach_mm, 0))
    before, after, kept = (image[box][..., 0].copy() for image in images)
    caption = (
        f"{lesion.diameter_mm:g} mm at {lesion.contrast:.3g}:1, SNR {lesion.snr:.0f}: "
        f"{recovery:.0%} kept"
    )
    return Case(-recovery, caption, before, after, _aspect(scene), added[..., 0], kept)


def _aspect(scene: Scene) -> float:
    return float(scene.tissue.spacing_mm[1] / scene.tissue.spacing_mm[0])
