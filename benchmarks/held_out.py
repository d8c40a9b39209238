"""Simulated test scans: subjects, scanners and reconstructions that no shipped weight has seen."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, optimize

from lowpet.metrics import nrmse
from lowpet.study.subject import ScoredSubject
from lowpet_data.boxes import bounding_box
from lowpet_data.cohort import Scan, read_cohort
from lowpet_data.formats import write_volume
from lowpet_data.scanners import PRESETS
from lowpet_data.simulation import simulate_cohort
from lowpet_data.volume import Volume

DOSES = {"fractions": [0.2, 0.1, 0.05], "realizations": 1}
OSEM = {"algorithm": "osem", "iterations": 5, "subsets": 8}
# One thin ray per line, as most reconstruction programs trace: the noise is nearly white.
THIN_RAYS = replace(PRESETS["xtrim"], ray_width=0)
# Counts are set so that a 20% scan scores near 0.115 against its full dose, as in the first paper.
GROUPS: dict[str, dict[str, Any]] = {
    "mice": {"subjects": 8, **DOSES},
    "thin-ray mice": {"subjects": 8, "counts": 1.5e8, "changes": {"scanner": THIN_RAYS}, **DOSES},
    "torsos": {"phantoms": ["torso"], "subjects": 4, "settings": OSEM, "counts": 1.4e9, **DOSES},
    "brains": {"phantoms": ["brain"], "subjects": 4, "settings": OSEM, "counts": 2.7e8, **DOSES},
    "rods": {"subjects": 2, "counts": 1.4e8, "mask": "body", **DOSES},
    "inveon mice": {
        "subjects": 2,
        "scanner": "inveon",
        "fractions": [0.2],
        "realizations": 1,
        "changes": {"margin_mm": 5},
    },
    "BSREM humans": {"phantoms": ["torso", "brain"], "subjects": 4, "realizations": 1},
    "near-empty": {
        "phantoms": ["mouse", "brain"],
        "subjects": 2,
        "settings": {"algorithm": "osem", "iterations": 5, "subsets": 4},
        "fractions": [3e-3, 3e-4],
        "realizations": 1,
    },
    "NU 2": {"phantoms": ["nu2"], "settings": OSEM, "fractions": [0.2], "counts": 6.6e7},
}


@dataclass(frozen=True)
class Case:
    scan: Scan
    subject: ScoredSubject
    low: Volume

    @property
    def truth(self) -> np.ndarray:
        return self.subject.noise_free

    @property
    def fwhm_mm(self) -> float:
        record = json.loads(self.scan.image.with_name("simulation.json").read_text())
        return record["scanner"]["fwhm_mm"]

    def error(self, image: np.ndarray) -> float:
        """NRMSE against the noise-free reconstruction."""
        return nrmse(image, self.truth, self.subject.mask)

    def best_gaussian(self) -> float:
        """The error of the Gaussian that is best for this very image, which flatters it."""
        return best_gaussian(self.low.data, self.truth, self.subject.mask)


def best_gaussian(
    image: np.ndarray, truth: np.ndarray, mask: np.ndarray, sigmas: ArrayLike = 1.0
) -> float:
    """The least NRMSE of Gaussians from 0.2 to 6 times `sigmas`, which are in voxels."""
    box = bounding_box(mask, 8 * np.asarray(sigmas))
    image, truth, mask = image[box], truth[box], mask[box]
    return optimize.minimize_scalar(
        lambda times: nrmse(
            ndimage.gaussian_filter(image, np.exp(times) * np.asarray(sigmas)), truth, mask
        ),
        bounds=(np.log(0.2), np.log(6)),
        options={"xatol": 0.03},
    ).fun


def cohort_of(group: str, work: Path, seed: int, workers: int = 1) -> Path:
    folder = work / f"{group} {seed}".replace(" ", "_")
    if not folder.exists():
        plan = GROUPS[group] | ({"phantoms": [_rods(work)]} if group == "rods" else {})
        simulate_cohort(folder, seed=seed, workers=workers, **plan)
    return folder


def cases(cohort: Path) -> Iterator[Case]:
    table = read_cohort(cohort)
    for name in table.subjects:
        pairs = table.subset([name]).pairs()
        subject = ScoredSubject(pairs[0].full, "noise_free")
        yield from (Case(pair.low, subject, subject.read(pair.low.image)) for pair in pairs)


def _rods(work: Path) -> Path:
    """A Derenzo phantom, six sectors of packed rods from 1.6 to 4.8 mm, tilted off the axis."""
    step_mm = 0.3
    x, y, z = np.meshgrid(*[np.arange(-90, 91) * step_mm] * 3, indexing="ij", sparse=True)
    x, z = x * np.cos(0.2) - z * np.sin(0.2), x * np.sin(0.2) + z * np.cos(0.2)
    place, hot = x + 1j * y, np.zeros((181,) * 3, bool)
    for sector, diameter in enumerate([1.6, 2.0, 2.4, 3.2, 4.0, 4.8]):
        for row in range(int(15 / (2 * diameter * 0.866)) + 1):
            for column in np.arange(row + 1) - row / 2:
                centre = 2 + 0.8 * diameter + 2 * diameter * (0.866 * row + 1j * column)
                hot |= np.abs(place - centre * np.exp(1j * np.pi * sector / 3)) < diameter / 2
    body = (np.abs(place) < 22) & (np.abs(z) < 20)
    image = Volume(
        np.float32(body * (1 + 3 * hot * (np.abs(z) < 15))), np.diag([step_mm] * 3 + [1])
    )
    return write_volume(image, work / "rods.nii.gz", overwrite=True)
