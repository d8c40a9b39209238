"""How a phantom's activity comes about over time, after a bolus at time 0.

Each voxel follows a two-tissue model with trapping, driven by the plasma curve Cp:

    C(t) = vb Cp(t) + K (exp(-k t) * Cp)(t) + Ki (integral of Cp up to t)

K, k, vb and the tracer's arrival vary smoothly within each organ, and each lesion has its own. Ki
is whatever brings the voxel to the static phantom's activity at `LATE_S`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from lowpet_data.phantoms.fields import log_uniform, smooth_field
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.tissues import ORGAN_NAMES
from lowpet_data.volume import Frame

LATE_S = 3300.0
STEP_S = 0.25
_RATES_PER_MIN = np.geomspace(0.02, 6, 48)
_DELAYS_S = np.r_[0:30:1, np.geomspace(30, 400, 20)]

# Round figures: K and k per minute, the blood volume, and the delay in seconds.
# fmt: off
_USUAL = (0.05, 0.25, 0.04, 9)
_ORGANS = {
    "fat":        (0.02, 0.20, 0.02, 12),
    "skin":       (0.03, 0.15, 0.02, 14),
    "lung":       (0.05, 0.60, 0.25,  0),
    "blood":      (0.00, 1.00, 1.00,  2),
    "myocardium": (0.50, 1.20, 0.20,  4),
    "liver":      (0.75, 0.90, 0.15, 14),
    "spleen":     (0.90, 1.50, 0.20,  7),
    "kidney":     (0.90, 0.45, 0.20,  5),
    "urine":      (1.00, 0.20, 0.00, 70),
    "bladder":    (0.00, 1.00, 0.00, 170),
    "gall":       (0.00, 1.00, 0.00, 200),
    "contents":   (0.01, 0.10, 0.00, 40),
    "csf":        (0.01, 0.10, 0.01, 15),
    "cyst":       (0.01, 0.05, 0.00, 20),
    "bowel":      (0.25, 0.60, 0.06,  8),
    "stomach":    (0.20, 0.50, 0.06,  8),
    "gland":      (0.25, 0.50, 0.08,  7),
    "marrow":     (0.15, 0.50, 0.06,  9),
    "brown_fat":  (0.15, 0.40, 0.06,  8),
    "white":      (0.04, 0.14, 0.02,  7),
    **dict.fromkeys(("grey", "striatum", "thalamus", "cerebellum"), (0.09, 0.20, 0.05, 5)),
}
# fmt: on


@dataclass(frozen=True, eq=False)
class Plasma:
    """The plasma curve, corrected for decay, every `STEP_S` from the injection."""

    values: np.ndarray

    @property
    def times_s(self) -> np.ndarray:
        return STEP_S * np.arange(len(self.values))


class Kinetics:
    """`phantom.activity` is what the voxels reach at `LATE_S`, and sets the unit.

    A rodent's circulation is faster than a human's, and its organs vary over shorter distances.
    """

    def __init__(
        self,
        phantom: Phantom,
        frames: Sequence[Frame],
        rng: np.random.Generator,
        *,
        rodent: bool,
    ) -> None:
        self._filled = phantom.activity > 0
        late = phantom.activity[self._filled]
        blood = phantom.activity[phantom.organs == ORGAN_NAMES.index("blood")]
        level = float(np.median(blood) if blood.size else np.median(late) / 2 if late.size else 0)
        end_s = max(LATE_S, frames[-1].start_s + frames[-1].duration_s)
        self.plasma = _plasma(level, end_s, rng, rodent=rodent)
        uptake, rate, self._blood, delay_s = _parameters(phantom, self._filled, rng, rodent=rodent)
        self._delay = np.interp(delay_s, _DELAYS_S, np.arange(len(_DELAYS_S)))
        self._rate = np.interp(rate, _RATES_PER_MIN, np.arange(len(_RATES_PER_MIN)))
        self._curves = _frame_means(self.plasma, [*frames, Frame(LATE_S - 1, 1)])
        in_blood, free, trapped = self._terms(-1)
        reversible = self._blood * in_blood + uptake * free
        # Where the phantom is colder than these terms alone would leave it, they shrink.
        room = np.minimum(late / np.maximum(reversible, 1e-30), 1)
        self._blood, self._uptake = self._blood * room, uptake * room
        self._ki = np.maximum(late - reversible, 0) / np.maximum(trapped, 1e-30)

    def activity(self, frame: int) -> np.ndarray:
        """The mean over a frame, corrected for decay."""
        in_blood, free, trapped = self._terms(frame)
        return self._image(self._blood * in_blood + self._uptake * free + self._ki * trapped)

    @property
    def ki_per_min(self) -> np.ndarray:
        """The net influx rate, which the slope of a Patlak plot tends to."""
        return self._image(self._ki)

    def _terms(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        curves, steps = self._curves[frame], np.arange(len(_DELAYS_S))
        in_blood, trapped = (np.interp(self._delay, steps, curve) for curve in curves[:2])
        where = self._rate, self._delay
        free = ndimage.map_coordinates(curves[2:], where, order=1, mode="nearest")
        return in_blood, free, trapped

    def _image(self, values: np.ndarray) -> np.ndarray:
        image = np.zeros(self._filled.shape, np.float32)
        image[self._filled] = values
        return image


def _plasma(late_level: float, end_s: float, rng: np.random.Generator, *, rodent: bool) -> Plasma:
    """Feng's form: a bolus, and two slower exponentials."""
    times_s = np.arange(0, end_s + 2 * STEP_S, STEP_S)
    minutes = np.maximum(times_s - rng.uniform(1, 5), 0) / 60
    usual = (1500, 25, 20, 6, 0.25, 0.022) if rodent else (600, 22, 21, 3.2, 0.12, 0.011)
    bolus, middle, tail, *rates = usual * np.exp(rng.normal(0, 0.15, 6))
    decays = np.exp(-np.outer(rates, minutes))
    values = (bolus * minutes - middle - tail) * decays[0] + middle * decays[1] + tail * decays[2]
    return Plasma(np.maximum(values, 0) * late_level / np.interp(LATE_S, times_s, values))


def _parameters(
    phantom: Phantom, filled: np.ndarray, rng: np.random.Generator, *, rodent: bool
) -> np.ndarray:
    """K, k, vb and the delay of each filled voxel."""
    table = np.array([_ORGANS.get(name, _USUAL) for name in ORGAN_NAMES])
    table *= np.exp(rng.normal(0, 0.2, table.shape))
    of_lesions = np.array([_lesion(rng) for _ in range(int(phantom.lesions.max()) + 1)])
    organs, lesions = phantom.organs[filled], phantom.lesions[filled]
    values = np.where(lesions[:, None] > 0, of_lesions[lesions], table[organs]).T
    for parameter in values:
        sigma_mm = log_uniform(rng, 1.5, 4) * (1 if rodent else 6)
        parameter *= np.exp(0.22 * smooth_field(phantom.grid, sigma_mm, rng)[filled])
    values[2] = np.where(organs == ORGAN_NAMES.index("blood"), 1, np.minimum(values[2], 1))
    values[3] *= 0.6 if rodent else 1
    return values


def _lesion(rng: np.random.Generator) -> tuple[float, ...]:
    """Half are supplied no better than muscle, so that early frames hide them."""
    if rng.random() < 0.5:
        return _USUAL
    uptake = log_uniform(rng, 0.1, 0.6)
    return uptake, uptake * log_uniform(rng, 0.7, 3), rng.uniform(0.03, 0.2), rng.uniform(4, 12)


def _frame_means(plasma: Plasma, frames: Sequence[Frame]) -> np.ndarray:
    """[frame, curve, delay]: the plasma, its integral, and its convolution with each rate."""
    step_min, times_s = STEP_S / 60, plasma.times_s
    curves = [plasma.values]
    for kept in np.exp(-step_min * np.r_[0, _RATES_PER_MIN]):
        curves.append(signal.lfilter([step_min / 2, kept * step_min / 2], [1, -kept], curves[0]))
    edges_s = np.array([(frame.start_s, frame.start_s + frame.duration_s) for frame in frames])
    means = []
    for curve in curves:
        area = STEP_S * (np.cumsum(curve) - curve / 2)
        start, stop = np.interp(edges_s.T[..., None] - _DELAYS_S, times_s, area, left=0)
        means.append((stop - start) / np.diff(edges_s))
    return np.stack(means, axis=1)
