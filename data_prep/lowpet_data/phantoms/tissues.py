"""What each organ looks like to CT and MR, and how much of each tracer it takes up.

The uptakes are typical SUVs in round figures. Each subject draws its own around them.
"""

from dataclasses import dataclass

import numpy as np

from lowpet_data.phantoms.fields import log_uniform
from lowpet_data.reconstruction.attenuation import WATER_PER_MM

TRACERS = ("fdg", "bone", "renal", "receptor", "blood_pool", "amyloid", "arbitrary")

# fmt: off
_TABLE = {
    #                HU    T1  spread  rodent FDG, then the tracers in order
    "air":        (-1000, 0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0),
    "skin":       (   30, 0.5,  0.3,  0.4,  0.55, 0.4,  0.4,  0.4,  0.2,  0.6),
    "fat":        ( -100, 1.0,  0.3,  0.22, 0.28, 0.2,  0.15, 0.2,  0.15, 0.3),
    "muscle":     (   50, 0.4,  0.25, 0.38, 0.65, 0.5,  0.3,  0.4,  0.4,  0.7),
    "mesentery":  (  -60, 0.8,  0.25, 0.55, 0.6,  0.4,  0.4,  0.6,  0.7,  0.7),
    "bone":       (  750, 0.1,  0.3,  0.5,  0.6,  6.0,  0.2,  0.4,  0.3,  0.6),
    "marrow":     (  200, 0.7,  0.3,  0.9,  1.6,  6.5,  0.4,  0.9,  1.2,  1.5),
    "joint":      (  250, 0.4,  0.4,  0.8,  0.8,  9.0,  0.3,  0.5,  0.4,  0.6),
    "lung":       ( -720, 0.1,  0.2,  0.6,  0.45, 0.3,  0.4,  0.4,  3.0,  0.6),
    "blood":      (   45, 0.3,  0.2,  0.5,  1.6,  0.9,  1.2,  1.2, 12.0,  1.0),
    "myocardium": (   55, 0.4,  0.5,  4.5,  3.8,  0.7,  0.6,  0.9,  4.0,  1.2),
    "liver":      (   65, 0.5,  0.2,  0.6,  2.2,  0.5,  1.0,  7.0,  3.0,  8.0),
    "gall":       (   10, 0.2,  0.7,  0.6,  0.8,  0.3,  2.0,  4.0,  0.4, 20.0),
    "spleen":     (   50, 0.4,  0.3,  0.9,  1.8,  0.6,  0.7, 10.0,  6.0,  1.5),
    "stomach":    (   35, 0.4,  0.4,  0.9,  1.9,  0.5,  0.6,  3.0,  2.0,  2.0),
    "bowel":      (   30, 0.4,  0.3,  1.6,  1.7,  0.7,  0.8,  3.5,  2.0,  6.0),
    "contents":   (    5, 0.2,  0.5,  0.3,  0.5,  0.2,  0.2,  0.7,  0.2,  3.0),
    "gas":        ( -950, 0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0),
    "kidney":     (   35, 0.4,  0.3,  1.7,  2.8,  2.5, 12.0, 18.0,  8.0,  2.5),
    "urine":      (    5, 0.1,  0.6,  3.0,  7.0,  5.0, 22.0,  8.0,  1.0,  3.0),
    "bladder":    (    5, 0.1,  0.55, 35.0, 20.0, 25.0, 50.0, 14.0, 0.3,  6.0),
    "gland":      (   40, 0.6,  0.4,  1.5,  1.8,  0.6,  0.8,  9.0,  2.5,  1.6),
    "brown_fat":  (  -50, 0.9,  0.7,  1.6,  0.7,  0.3,  0.3,  0.4,  0.6,  0.8),
    "csf":        (    8, 0.12, 0.3,  0.6,  0.4,  0.1,  0.05, 0.08, 0.3,  0.2),
    "white":      (   28, 0.75, 0.12, 1.6,  2.6,  0.15, 0.08, 0.35, 1.2,  2.2),
    "grey":       (   38, 0.48, 0.15, 2.2,  8.5,  0.2,  0.1,  0.6,  3.6,  1.4),
    "striatum":   (   36, 0.55, 0.15, 2.6,  9.5,  0.2,  0.1,  3.0,  3.8,  1.6),
    "thalamus":   (   34, 0.6,  0.15, 2.5,  8.5,  0.2,  0.1,  0.9,  3.8,  1.7),
    "cerebellum": (   38, 0.5,  0.15, 2.4,  7.0,  0.2,  0.1,  0.45, 3.6,  1.0),
    "cyst":       (   10, 0.15, 0.5,  0.1,  0.2,  0.1,  0.1,  0.1,  0.1,  0.1),
    "lesion":     (   45, 0.35, 0.0,  1.0,  1.0,  1.0,  1.0,  1.0,  1.0,  1.0),
    "water":      (    0, 0.2,  0.0,  1.0,  1.0,  1.0,  1.0,  1.0,  1.0,  1.0),
    "plastic":    (  120, 0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0,  0.0),
}
# fmt: on
ORGAN_NAMES = tuple(_TABLE)


@dataclass(frozen=True)
class Tissue:
    suv: float
    hounsfield: float
    t1: float

    @property
    def mu_per_mm(self) -> float:
        """The usual bilinear scaling from CT to 511 keV."""
        slope = 1.0 if self.hounsfield < 0 else 0.55
        return WATER_PER_MM * (1 + slope * self.hounsfield / 1000)


def draw_tissues(tracer: str, rng: np.random.Generator, *, rodent: bool) -> dict[str, Tissue]:
    """One subject's tissues. The `arbitrary` tracer gives each organ an unrelated uptake."""
    column = TRACERS.index(tracer) + 1
    if tracer == "arbitrary" or (tracer == "fdg" and rodent):
        column = 0
    tissues = {}
    for name, (hounsfield, t1, spread, *uptakes) in _TABLE.items():
        suv = uptakes[column] * np.exp(spread * np.clip(rng.normal(), -2, 2))
        if tracer == "arbitrary" and spread:
            suv = log_uniform(rng, 0.15, 1.5 if name in ("skin", "fat", "muscle") else 8)
        if name == "lung" and rodent:
            hounsfield = -450
        tissues[name] = Tissue(float(suv), hounsfield, t1)
    return tissues
