"""An image with its geometry, units and timing.

Arrays are indexed [x, y, z] or [x, y, z, frame] everywhere in lowpet. `affine` takes a voxel index
to millimetres in RAS+, as in NIfTI.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from lowpet_data.errors import InputError

BQ_PER_ML = "Bq/mL"
SUV = "SUV"
PET = "PET"
# The step in the history of a map of each voxel's error.
STANDARD_DEVIATION = "standard deviation"
MAX_VALUE = 1e25
_GRID_TOLERANCE_VOXELS = 0.1

# A row for all frames or for each, of one factor for all slices or for each. Empty when unknown.
Factors = tuple[tuple[float, ...], ...]
Header = TypeVar("Header")


@dataclass(frozen=True)
class Frame:
    """A time window, counted from the start of the scan."""

    start_s: float
    duration_s: float


@dataclass(frozen=True)
class Gate:
    """A phase of the heartbeat or the breath, counted from its trigger. Zeros when unknown."""

    trigger_ms: float = 0.0
    duration_ms: float = 0.0


@dataclass(frozen=True)
class Injection:
    """What SUV needs. `delay_s` runs from the injection to the time that the voxels refer to."""

    activity_bq: float | None = None
    half_life_s: float | None = None
    delay_s: float | None = None
    weight_kg: float | None = None
    isotope: str = ""
    tracer: str = ""


@dataclass(frozen=True)
class Calibration:
    """Factors that a file gives for its voxels and that have not been applied to them.

    `decay` is for an image without decay correction, and brings its voxels to the time that
    `Injection.delay_s` runs to.
    """

    to_bq_per_ml: Factors = ()
    to_suv: Factors = ()
    decay: Factors = ()


@dataclass(frozen=True, eq=False)
class Source:
    """Where a volume was read. A writer of the same format carries `header` over.

    `position` is how the subject lay, such as "HFS", in a format whose axes follow from that.
    `doubts` says why a value that the file gives was not taken, under "units" or under the name
    of a field of `Injection`.
    """

    format: str
    path: Path
    header: Any = None
    position: str = ""
    doubts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Volume:
    """A static or dynamic image.

    `units` is `BQ_PER_ML`, `SUV`, a file's own word, or empty when unknown. `frames` has one entry
    per frame, or none when unknown. `history` says what lowpet did to the image. `modality` is
    `PET` unless the file says that it is something else, such as "CT" or "MR". `gates` has one
    entry per frame if these are phases of a cycle, which all cover the same time.
    """

    data: np.ndarray
    affine: np.ndarray
    units: str = ""
    frames: tuple[Frame, ...] = ()
    injection: Injection = Injection()
    history: tuple[str, ...] = ()
    source: Source | None = None
    modality: str = PET
    calibration: Calibration = Calibration()
    gates: tuple[Gate, ...] = ()

    def __post_init__(self) -> None:
        if self.data.ndim not in (3, 4):
            raise InputError(f"expected an image of 3 or 4 dimensions, found {self.data.shape}")

    @property
    def name(self) -> str:
        """For messages."""
        return str(self.source.path) if self.source else "the image"

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        x, y, z = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return x, y, z

    @property
    def frame_count(self) -> int:
        return self.data.shape[3] if self.data.ndim == 4 else 1

    def frame(self, index: int) -> np.ndarray:
        """A view of one frame's voxels. A static image has frame 0."""
        return self.data[..., index] if self.data.ndim == 4 else self.data

    def source_header(self, kind: type[Header]) -> Header | None:
        """The header that it was read with, if that is of this kind, for a writer to carry over."""
        return self.source.header if self.source and isinstance(self.source.header, kind) else None

    @property
    def looks_like_ct(self) -> bool:
        """By its air at -1000 HU, whatever its header says."""
        sample = self.frame(0)[::2, ::2, ::2]
        air = np.count_nonzero((sample > -1100) & (sample < -900))
        below_water = np.count_nonzero((sample > -850) & (sample < -150))
        return bool(air > 0.05 * sample.size and air > 2 * below_water)

    def require_pet(self, name: Path | str = "this image") -> None:
        """Refuse a CT or MR: by its header or, for a CT without one, by its air at -1000 HU.

        Values that no unit explains are refused too, since their sums would overflow.
        """
        frames = map(self.frame, range(self.frame_count))
        peak = max(float(np.max(each, where=np.isfinite(each), initial=0)) for each in frames)
        if peak and not 1 / MAX_VALUE < peak < MAX_VALUE:
            raise InputError(
                f"{name} has a largest value of {peak:.3g}, and the limits are {1 / MAX_VALUE:g} "
                f"and {MAX_VALUE:g}: check its header's byte order and scale factor"
            )
        if self.modality != PET or self.looks_like_ct:
            kind = "CT, by its values near -1000" if self.modality == PET else self.modality
            raise InputError(f"{name} is {kind}, not PET: give the PET scan")

    def derived(self, data: np.ndarray, step: str) -> Self:
        """The same scan with new voxels, and `step` added to its history."""
        return replace(self, data=data, history=(*self.history, step))

    def doubting(self, name: str, reason: str) -> Self:
        """Without its "units", or without a field of its injection. A refusal gives `reason`."""
        source = self.source and replace(self.source, doubts={**self.source.doubts, name: reason})
        if name == "units":
            calibration = Calibration(decay=self.calibration.decay)
            return replace(self, source=source, units="", calibration=calibration)
        unknown: dict[str, Any] = {name: None}
        return replace(self, source=source, injection=replace(self.injection, **unknown))

    def on_grid_of(self, reference: "Volume") -> Self:
        """This image with its axes flipped and swapped onto `reference`'s grid, without a copy.

        Formats store the same grid in different orders. Any other difference is an `InputError`.
        """
        shape = np.array(reference.data.shape[:3])
        to_own = np.linalg.solve(self.affine, reference.affine)[:3]
        axes = np.abs(to_own[:, :3]).argmax(axis=0)
        if len(set(axes)) == 3 and (np.take(self.data.shape, axes) == shape).all():
            flipped = to_own[axes, range(3)] < 0
            exact = np.column_stack([np.diag(np.where(flipped, -1, 1)), flipped * (shape - 1)])
            if (np.abs(to_own[axes] - exact) @ [*shape - 1, 1]).max() < _GRID_TOLERANCE_VOXELS:
                data = self.data.transpose(*axes, *range(3, self.data.ndim))
                data = np.flip(data, tuple(np.flatnonzero(flipped).tolist()))
                return replace(self, data=data, affine=reference.affine)
        raise InputError(
            f"{self.name} ({self._grid()}) is not on the grid of {reference.name} "
            f"({reference._grid()}): resample one onto the other"
        )

    def _grid(self) -> str:
        shape = np.array(self.data.shape[:3])
        centre = self.affine[:3] @ [*(shape - 1) / 2, 1]
        spacing = " x ".join(f"{size:.4g}" for size in self.spacing_mm)
        place = ", ".join(f"{value:.2f}" for value in centre)
        return f"{' x '.join(map(str, shape))} voxels of {spacing} mm, centred at {place}"


def finite_or_zero(values: np.ndarray) -> np.ndarray:
    """`values` with zero for NaN and infinity. It is the same array if it has neither."""
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)
