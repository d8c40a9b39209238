"""Poisson counts at the full dose and at lower doses that are part of it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowpet_data.listmode import Shares, doses_of
from lowpet_data.reconstruction import Acquisition


def draw_doses(
    expected: Acquisition, shares: Sequence[Shares], rng: np.random.Generator
) -> Acquisition:
    """The full dose, then each share's realisations, as decimating its list mode would give.

    Think of each event as having a place in [0, 1). Realisation r of fraction f holds those from
    r f to (r + 1) f, so one fraction's realisations are disjoint and all are in the full dose.
    """
    doses = doses_of(shares)
    spans = [(0.0, 1.0)] + [
        (round((number - 1) * fraction, 9), min(round(number * fraction, 9), 1))
        for fraction, number in doses[1:]
    ]
    beds = tuple(
        replace(
            bed,
            prompts=_nested_counts(bed.prompts[0], spans, rng),
            delayeds=bed.delayeds and _nested_counts(bed.delayeds[0], spans, rng),
        )
        for bed in expected.beds
    )
    return replace(expected, beds=beds, fractions=tuple(dose.fraction for dose in doses))


def joined(doses: Acquisition, expected: Acquisition) -> Acquisition:
    """With the noise-free scan last, so that its image shares the others' sensitivities."""
    beds = tuple(
        replace(
            bed, prompts=[*bed.prompts, *mean.prompts], delayeds=[*bed.delayeds, *mean.delayeds]
        )
        for bed, mean in zip(doses.beds, expected.beds, strict=True)
        if bed.delayeds and mean.delayeds
    )
    return replace(doses, beds=beds, fractions=(*doses.fractions, 1.0))


def _nested_counts(
    mean: np.ndarray, spans: list[tuple[float, float]], rng: np.random.Generator
) -> list[np.ndarray]:
    kind = np.min_scalar_type(int(2 * mean.max()) + 100)
    scans = [np.zeros(mean.shape, kind) for _ in spans]
    for low, high in pairwise(np.unique(spans).tolist()):
        holders = [scan for scan, (a, b) in zip(scans, spans, strict=True) if a <= low < b]
        for view, bins in enumerate(mean):
            counts = rng.poisson(bins * (high - low)).astype(kind)
            for scan in holders:
                scan[view] += counts
    return scans
