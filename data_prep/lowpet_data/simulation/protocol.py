"""How a phantom is scanned and reconstructed, and the usual way for each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import HALF_LIVES_S
from lowpet_data.phantoms import Design
from lowpet_data.projection import Grid
from lowpet_data.reconstruction import Settings
from lowpet_data.scanners import PRESETS, Scanner
from lowpet_data.simulation.truth import MaskRegion
from lowpet_data.volume import Frame, Injection

MAX_BEDS = 16
MAX_DYNAMIC_S = 14_400
COUNTS = (1e3, 1e10)
BED_OVERLAP = 0.21
UPTAKE_S = 3000.0
RANDOM_SECTION_MM = {"torso": (-260, 160), "rat": (-25, 25)}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """One scan. `counts` is the expected prompts of all beds.

    `scatter_fraction` is a share of trues and scatter, `randoms_fraction` a share of the prompts.
    With `margin_mm`, the field of view and the images close in to that much air around the body.
    `in_plane_filter_mm` smooths within slices only, after the reconstruction's own filter.
    With `frames`, the scan is dynamic, and takes one bed from the injection on.
    """

    scanner: Scanner
    settings: Settings
    counts: float
    beds: int
    bed_s: float
    injection: Injection
    scatter_fraction: float
    randoms_fraction: float
    centre_z_mm: float = 0.0
    fractions: tuple[float, ...] = (0.2,)
    tracer: str = "fdg"
    mask: MaskRegion = "trunk"
    efficiency_spread: float = 0.08
    correct_attenuation: bool = True
    correct_scatter: bool = True
    in_plane_filter_mm: float = 0.0
    margin_mm: float | None = None
    frames: tuple[Frame, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.beds <= MAX_BEDS:
            raise InputError(f"--beds runs from 1 to {MAX_BEDS}, and this scan has {self.beds}")
        if self.frames and self.beds > 1:
            raise InputError("--frames scans one bed position: leave out --beds")
        low, high = COUNTS
        if not low <= self.counts <= high:
            raise InputError(f"--counts runs from {low:g} to {high:g}, such as 55e6")

    @property
    def positions_mm(self) -> list[float]:
        steps = np.arange(self.beds) - (self.beds - 1) / 2
        rings_mm = self.scanner.ring_z_mm  # a crystal map need not be centred on zero
        middle_mm = self.centre_z_mm - (rings_mm.min() + rings_mm.max()) / 2
        return (middle_mm + _bed_step_mm(self.scanner) * steps).round(3).tolist()

    @property
    def grid(self) -> Grid:
        """The reconstruction's."""
        return Grid.covering(
            self.scanner,
            self.positions_mm,
            voxel_mm=self.settings.voxel_mm,
            field_of_view_mm=self.settings.field_of_view_mm,
        )


# fmt: off
_USUAL: dict[str, tuple[str, float, float, float, float, float, float]] = {
    #                  scanner     length  counts  scatter  randoms  MBq   kg
    "mouse":          ("xtrim",      85,    55e6,   0.12,    0.06,   11,  0.03),
    "rat":            ("inveon",    120,   120e6,   0.18,    0.08,   35,  0.27),
    "shapes":         ("xtrim",      85,   150e6,   0.12,    0.06,   11,  0.03),
    "nu4":            ("xtrim",      60,    40e6,   0.12,    0.05,    5,  0.021),
    "cylinder":       ("xtrim",      85,    55e6,   0.12,    0.06,   11,  0.064),
    "torso":          ("clinical",  300,   240e6,   0.36,    0.30,  400,  75),
    "brain":          ("clinical",  170,   120e6,   0.30,    0.18,  250,  75),
    "large_shapes":   ("clinical",  170,   150e6,   0.33,    0.25,  400,  75),
    "nu2":            ("clinical",  170,   100e6,   0.36,    0.20,   70,  9.7),
    "large_cylinder": ("clinical",  170,   100e6,   0.33,    0.20,   45,  6),
}
# fmt: on


def usual_protocol(
    design: Design, rng: np.random.Generator, scanner: Scanner | None = None
) -> Protocol:
    """Rodents as in Amirrashedi et al. 2021; humans by BSREM, as in Li et al. 2022."""
    like = design.name if design.name in _USUAL else "torso" if design.clinical else "mouse"
    preset, length_mm, counts, scatter, randoms, mbq, kg = _USUAL[like]
    scanner = scanner or PRESETS[preset]
    if max(design.size_mm[:2]) > 1.1 * scanner.field_of_view_mm:
        raise InputError(
            f"the {design.name} phantom does not fit the {scanner.field_of_view_mm:g} mm field of "
            f"view of '{scanner.name}': choose a larger --scanner"
        )
    if like != design.name:
        counts, length_mm = counts * design.size_mm[2] / length_mm, design.size_mm[2]
    return Protocol(
        scanner=scanner,
        settings=Settings(algorithm="bsrem", iterations=5, subsets=12, beta=0.04)
        if design.clinical
        else Settings(),
        counts=counts,
        beds=1 + max(0, math.ceil((length_mm - scanner.axial_length_mm) / _bed_step_mm(scanner))),
        bed_s=180 if design.clinical else 600,
        injection=Injection(mbq * 1e6, HALF_LIVES_S["F-18"], UPTAKE_S, kg),
        fractions=(0.25, 0.125) if design.clinical else (0.2,),
        scatter_fraction=scatter,
        randoms_fraction=randoms,
        centre_z_mm=round(rng.uniform(*RANDOM_SECTION_MM.get(design.name, (0, 0)))),
    )


def dynamic(protocol: Protocol, frames: tuple[Frame, ...]) -> Protocol:
    """One bed, from the moment of the injection."""
    scan_s = frames[-1].start_s + frames[-1].duration_s
    if scan_s > MAX_DYNAMIC_S:
        raise InputError(f"--frames adds up to {scan_s:g} s, and the limit is {MAX_DYNAMIC_S}")
    injection = replace(protocol.injection, delay_s=0.0)
    return replace(protocol, frames=frames, beds=1, bed_s=scan_s, injection=injection)


def economical(protocol: Protocol, design: Design) -> Protocol:
    """For a human's images: only the three least oblique segments, and little air around the body.

    The counts stay the same, so the noise hardly changes, and the cost falls.
    """
    if not design.clinical:
        return protocol
    scanner = protocol.scanner
    scanner = replace(scanner, max_ring_difference=scanner.span + scanner.span // 2)
    if design.name == "brain":
        scanner = replace(scanner, voxel_mm=(2.0, 2.0, scanner.voxel_mm[2]))
    return replace(protocol, scanner=scanner, margin_mm=15.0)


def closed_in(protocol: Protocol, radius_mm: float) -> Protocol:
    """The protocol with no more voxels and lines than a body of this radius needs."""
    if protocol.margin_mm is None:
        return protocol
    scanner = protocol.scanner
    # The scatter correction needs lines that pass the body by.
    reach_mm = max(1.4 * radius_mm, radius_mm + protocol.margin_mm)
    lines = int((np.abs(scanner.line_offset_mm).min(axis=0) < reach_mm).sum()) | 1
    scanner = replace(
        scanner,
        radial_bins=min(lines, scanner.radial_bins),
        field_of_view_mm=min(2 * (radius_mm + protocol.margin_mm), scanner.field_of_view_mm),
    )
    return replace(protocol, scanner=scanner)


def _bed_step_mm(scanner: Scanner) -> float:
    """A whole number of slices."""
    return round((1 - BED_OVERLAP) * (2 * scanner.rings - 1)) * scanner.ring_pitch_mm / 2
