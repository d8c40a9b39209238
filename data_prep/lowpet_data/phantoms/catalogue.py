"""The phantoms by name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowpet_data.phantoms import brain, human, rodent, shapes, standards
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.tissues import TRACERS
from lowpet_data.projection import Grid

BODY_SHARES = (0.48, 0.08, 0.07, 0.13, 0.08, 0.04, 0.12)
BRAIN_SHARES = (0.58, 0.0, 0.0, 0.12, 0.08, 0.14, 0.08)


@dataclass(frozen=True)
class Design:
    """A kind of phantom. Every one of its subjects fits in `size_mm`, around the origin."""

    name: str
    draw: Callable[[Grid, np.random.Generator, str], Phantom]
    size_mm: tuple[float, float, float]
    clinical: bool
    tracer_shares: tuple[float, ...] = BODY_SHARES
    in_bq_per_ml: bool = False

    def build(self, grid: Grid, rng: np.random.Generator, tracer: str = "fdg") -> Phantom:
        """One subject. The tracer `any` is drawn at random, FDG most often."""
        drawn = str(rng.choice(TRACERS, p=self.tracer_shares))
        return self.draw(grid, rng, drawn if tracer == "any" else tracer)


PHANTOMS = {
    design.name: design
    for design in (
        Design("mouse", rodent.mouse, (48, 42, 130), clinical=False),
        Design("rat", rodent.rat, (84, 74, 250), clinical=False),
        Design("torso", human.torso, (540, 380, 2400), clinical=True),
        Design("brain", brain.brain, (204, 252, 260), clinical=True, tracer_shares=BRAIN_SHARES),
        Design("shapes", shapes.small_shapes, (62, 62, 110), clinical=False),
        Design("large_shapes", shapes.large_shapes, (305, 305, 540), clinical=True),
        Design("nu4", standards.nu4, (36, 36, 60), clinical=False),
        Design("nu2", standards.nu2, (310, 240, 230), clinical=True),
        Design("cylinder", standards.cylinder, (34, 34, 94), clinical=False),
        Design("large_cylinder", standards.large_cylinder, (210, 210, 200), clinical=True),
    )
}
