"""Every method on every scan that a path holds."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lowpet.bundles import Bundle
from lowpet.validation.scene import Design, Scene
from lowpet.validation.trial import INPUT, Case, Method, method_of, run_trial, untreated, worst
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.formats.screening import is_denoised, reason_to_skip
from lowpet_data.formats.survey import Found, require_folder_for_series, survey
from lowpet_data.volume import Volume


@dataclass
class Results:
    """Rows know a scan by its number, from 1, since its name in `names` can be a patient's.

    `lesions` has a row for each lesion and method, `trials` for each scan and method, and `scans`
    for each scan. The worst cases go by the method.
    """

    names: dict[int, str] = field(default_factory=dict)
    lesions: list[dict[str, Any]] = field(default_factory=list)
    trials: list[dict[str, Any]] = field(default_factory=list)
    scans: list[dict[str, Any]] = field(default_factory=list)
    worst_lesions: dict[str, list[Case]] = field(default_factory=dict)
    worst_spots: dict[str, list[Case]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, scan: Volume, methods: dict[str, Method], design: Design) -> None:
        """Nothing is added unless every method succeeds."""
        scene, number = Scene(scan, design), len(self.names) + 1
        trials = {method: run_trial(scene, apply) for method, apply in methods.items()}
        self.names[number] = name
        self.scans.append(
            {
                "scan": number,
                "voxel_mm": scene.scan.spacing_mm,
                "fwhm_mm": scene.tissue.fwhm_mm,
                "resolution": scene.resolution,
                "frames": scan.frame_count,
                "denoised": is_denoised(scan),
                "without_room_mm": scene.without_room_mm,
            }
        )
        for method, trial in trials.items():
            keys = {"scan": number, "method": method}
            self.lesions += [keys | row for row in trial.lesions]
            self.trials.append(keys | trial.figures)
            pairs = (self.worst_lesions, trial.worst_lesions), (self.worst_spots, trial.worst_spots)
            for so_far, cases in pairs:
                named = [replace(case, caption=f"Scan {number}, {case.caption}") for case in cases]
                so_far[method] = worst(so_far.get(method, []) + named)


def find_scans(root: Path, series: str | None) -> list[Found]:
    if root.is_dir():
        return survey(root, series)
    if series is not None:
        require_folder_for_series(root)
    if not root.exists():
        raise InputError(f"{root} does not exist")
    return [Found(root)]


def run_all(root: Path, found: list[Found], bundles: dict[str, Bundle], design: Design) -> Results:
    """In a folder it goes on past a bad scan. A scan that is named alone is never skipped."""
    methods: dict[str, Method] = {INPUT: untreated}
    methods |= {name: method_of(bundle.denoiser()) for name, bundle in bundles.items()}
    results = Results()
    for each in tqdm(found, "Validating", unit="scan", disable=None):
        try:
            reason = each.skipped
            if not reason:
                scan = read_volume(each.path)
                reason = "" if each.path == root else reason_to_skip(scan, each.path)
            if reason:
                results.skipped.append(f"{each}: {reason}")
            else:
                results.add(_name(each, root), scan, methods, design)
        except (InputError, OSError) as error:
            results.failures.append(str(error) if str(each) in str(error) else f"{each}: {error}")
    if not results.names:
        if len(found) == len(results.failures) == 1:
            raise InputError(results.failures[0])
        causes = [*results.failures, *results.skipped]
        raise InputError("\n  ".join([f"{root} holds no PET scan to validate on", *causes]))
    return results


def _name(found: Found, root: Path) -> str:
    path = found.path.with_name(found.name) if found.name else found.path
    return root.resolve().name if path == root else path.relative_to(root).as_posix()
