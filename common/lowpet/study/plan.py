"""Who is trained on and who is scored, settled and checked before any work."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lowpet.bundles import Bundle
from lowpet.bundles.fingerprints import Fingerprinter
from lowpet.bundles.naming import by_name
from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE, Truth
from lowpet.training.memory import require_room
from lowpet_data.cohort import Cohort, check_images
from lowpet_data.cohort.doses import with_doses_merged
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fold:
    """With no `training` subjects, the methods are scored as they are."""

    number: int
    training: tuple[str, ...]
    scored: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """`cohort` holds the subjects that are scored; those `left_out` had trained a method."""

    cohort: Cohort
    methods: Mapping[str, Bundle]
    folds: Sequence[Fold]
    left_out: Sequence[str]
    minutes: float
    seed: int
    cohort_name: str

    @property
    def retrains(self) -> bool:
        return len(self.folds) > 1

    @property
    def truth(self) -> Truth:
        simulated = all(pair.full.noise_free for pair in self.cohort.pairs())
        return "noise_free" if simulated else "independent"


def plan_study(
    cohort: Cohort,
    bundles: Sequence[Bundle],
    *,
    folds: int | None = None,
    minutes: float = 0,
    seed: int = 0,
    trains_here: bool = True,
) -> Plan:
    methods = by_name(bundles, reserved=(LOW_DOSE, FULL_DOSE, NOISE_FREE))
    cohort.require_pairs()
    cohort = cohort.subset({pair.low.subject for pair in cohort.pairs()})
    if folds and folds > len(cohort.subjects):
        raise InputError(
            f"{cohort.table} has {len(cohort.subjects)} subjects with a low-dose image, too few "
            f"for --folds {folds}"
        )
    if folds and trains_here and any(map(_trains_a_network, bundles)):
        # Now, since checking the images of such a cohort takes minutes.
        fold = make_folds(cohort.subjects, folds, np.random.default_rng(seed))[-1]
        require_room(cohort.subset(fold.training), torch.device("cpu"))
    as_they_are = {name: each for name, each in methods.items() if not (folds and each.learns)}
    for name, bundle in as_they_are.items():
        _require_usable(name, bundle, cohort)
    cohort = with_doses_merged(check_images(cohort))
    if folds:
        _require_distinct(cohort)
    left_out = _seen_subjects(as_they_are, cohort)
    cohort = cohort.subset(set(cohort.subjects) - set(left_out))
    whole = [Fold(0, (), tuple(cohort.subjects))]
    split = make_folds(cohort.subjects, folds, np.random.default_rng(seed)) if folds else whole
    return Plan(cohort, methods, split, left_out, minutes, seed, "/".join(cohort.table.parts[-2:]))


def make_folds(subjects: Sequence[str], count: int, generator: np.random.Generator) -> list[Fold]:
    """Deal the subjects into groups of equal size, and leave out one group at a time."""
    groups = dict(zip(subjects, generator.permutation(len(subjects)) % count, strict=True))
    return [
        Fold(
            number=group + 1,
            training=tuple(subject for subject in subjects if groups[subject] != group),
            scored=tuple(subject for subject in subjects if groups[subject] == group),
        )
        for group in range(count)
    ]


def _trains_a_network(bundle: Bundle) -> bool:
    return bundle.learns and "network_def" in bundle.config("train")


def _require_usable(name: str, bundle: Bundle, cohort: Cohort) -> None:
    lacking = sum(not pair.low.anatomy for pair in cohort.pairs())
    if bundle.denoiser({"device": "cpu"}).uses_anatomy and lacking:
        log.warning("%s is meant to have a CT or MR, which %d of the scans lack", name, lacking)


def _require_distinct(cohort: Cohort) -> None:
    """One subject under two names would cross a fold."""
    names: dict[str, str] = {}
    for scan in (scan for scan in cohort.scans if scan.fraction == 1):
        own = Fingerprinter(read_volume(scan.image))
        if first := next((name for name in names if own.is_among([names[name]])), None):
            raise InputError(
                f"{cohort.table}: {first} and {scan.subject} have the same full-dose scan, so "
                "folds cannot keep them apart: make them one subject"
            )
        names[scan.subject] = own.fingerprint()


def _seen_subjects(methods: Mapping[str, Bundle], cohort: Cohort) -> list[str]:
    """Those that trained any method. No method is scored on them, so that all stay comparable."""
    seen = {name: found for name, each in methods.items() if (found := each.trained_on(cohort))}
    subjects = [name for name in cohort.subjects if any(name in found for found in seen.values())]
    if len(subjects) == len(cohort.subjects):
        raise InputError(
            f"every subject of {cohort.table} was used to train {' or '.join(seen)}: give other "
            "subjects, or add --folds to lowpet compare, to retrain by cross-validation"
        )
    for name, found in seen.items():
        log.warning("Leaving out %s: %s was trained on them", ", ".join(found), name)
    return subjects
