"""The phantoms by name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowpet_data.phantoms import brain, human, rodent, shapes, standards
from lowpet_data.phantoms.phantom import Lattice, Phantom
from lowpet_data.phantoms.tissues import TRACER_SHARES, TRACERS


@dataclass(frozen=True)
class Design:
    """A kind of phantom. Every one of its subjects fits in `size_mm`, around the origin."""

    name: str
    draw: Callable[[Lattice, np.random.Generator, str], Phantom]
    size_mm: tuple[float, float, float]
    clinical: bool

    def build(self, lattice: Lattice, rng: np.random.Generator, tracer: str = "fdg") -> Phantom:
        """One subject. The tracer `any` is drawn at random, FDG most often."""
        drawn = str(rng.choice(TRACERS, p=TRACER_SHARES))
        return self.draw(lattice, rng, drawn if tracer == "any" else tracer)


PHANTOMS = {
    design.name: design
    for design in (
        Design("mouse", rodent.mouse, (48, 42, 130), clinical=False),
        Design("rat", rodent.rat, (84, 74, 250), clinical=False),
        Design("torso", human.torso, (540, 340, 2400), clinical=True),
        Design("brain", brain.brain, (200, 240, 260), clinical=True),
        Design("shapes", shapes.small_shapes, (62, 62, 110), clinical=False),
        Design("large_shapes", shapes.large_shapes, (305, 305, 540), clinical=True),
        Design("nu4", standards.nu4, (36, 36, 60), clinical=False),
        Design("nu2", standards.nu2, (310, 240, 230), clinical=True),
        Design("cylinder", standards.cylinder, (34, 34, 94), clinical=False),
        Design("large_cylinder", standards.large_cylinder, (210, 210, 200), clinical=True),
    )
}
