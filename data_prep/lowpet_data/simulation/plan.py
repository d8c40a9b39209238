"""From what was asked for to each subject and its protocol, with every check made up front."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from lowpet_data.errors import InputError, require
from lowpet_data.phantoms import PHANTOMS, TRACERS, Design, design_from_image
from lowpet_data.reconstruction.framing import consecutive_frames
from lowpet_data.scanners import load_scanner
from lowpet_data.simulation.protocol import Protocol, dynamic, economical, usual_protocol
from lowpet_data.simulation.subject import SimulatedSubject
from lowpet_data.simulation.variation import varied_protocol
from lowpet_data.text.schedule import frame_lengths_ms

MAX_SUBJECTS = 100_000


@dataclass(frozen=True, kw_only=True)
class SimulationPlan:
    """What to simulate. Subjects take the `phantoms` in turn, so repeat a name to have more of it.

    None stands for the phantom's usual value, or with `varied` for a random one. `settings`
    replaces fields of the reconstruction's `Settings`, and `changes` those of the `Protocol`.
    `frames`, such as "6x10,4x60", makes the scans dynamic.
    """

    phantoms: Sequence[str | Path] = ("mouse",)
    subjects: int = 1
    seed: int = 0
    varied: bool = False
    scanner: str | Path | None = None
    counts: float | None = None
    beds: int | None = None
    tracer: str | None = None
    mask: Literal["trunk", "body"] | None = None
    frames: str | Sequence[str | float] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rules = {
            "name at least one --phantom": len(self.phantoms) > 0,
            f"--subjects runs from 1 to {MAX_SUBJECTS}": 1 <= self.subjects <= MAX_SUBJECTS,
            f"{len(self.phantoms)} phantoms need as many --subjects": len(self.phantoms)
            <= self.subjects,
            "--seed cannot be negative": self.seed >= 0,
            f"--tracer takes one of {', '.join(TRACERS)} or any": self.tracer
            in (None, "any", *TRACERS),
            "--varied draws its own scanners: leave out --scanner": not (
                self.varied and self.scanner
            ),
        }
        require(rules)

    def scans(self, *, as_images: bool = False) -> list[tuple[SimulatedSubject, Protocol]]:
        designs = [_design(name) for name in self.phantoms]
        scanner = load_scanner(self.scanner) if self.scanner else None
        given = {"counts": self.counts, "beds": self.beds, "tracer": self.tracer, "mask": self.mask}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        changes |= self.changes
        frames = consecutive_frames(frame_lengths_ms(self.frames)) if self.frames else ()
        scans = []
        for index in range(self.subjects):
            subject = SimulatedSubject(designs[index % len(designs)], self.seed, index + 1)
            rng = subject.rng("protocol")
            if self.varied:
                protocol = varied_protocol(subject.design, rng)
            else:
                protocol = usual_protocol(subject.design, rng, scanner)
                if as_images and not scanner:
                    protocol = economical(protocol, subject.design)
            if frames:
                protocol = dynamic(protocol, frames)
            settings = replace(protocol.settings, **self.settings)
            scans.append((subject, replace(protocol, settings=settings, **changes)))
        return scans


def _design(name: str | Path) -> Design:
    if design := PHANTOMS.get(str(name).lower().replace("-", "_")):
        return design
    if not Path(name).exists():
        raise InputError(
            f"'{name}' is neither an image nor a phantom: the phantoms are {', '.join(PHANTOMS)}"
        )
    return design_from_image(Path(name))
