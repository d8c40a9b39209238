"""What every subject of a cohort is made with."""

from dataclasses import asdict, dataclass
from typing import Any

from lowpet_data.listmode import Shares
from lowpet_data.reconstruction import Settings


@dataclass(frozen=True)
class Recipe:
    shares: tuple[Shares, ...]
    settings: Settings
    attenuation: bool = True
    scatter: bool = True

    def options(self) -> dict[str, Any]:
        """By the names of `lowpet prepare`'s options, and in JSON's types."""
        voxel_mm = self.settings.voxel_mm
        return {
            "fractions": [shares.fraction for shares in self.shares],
            "realizations": [shares.realizations for shares in self.shares],
            "seed": self.shares[0].seed,
            **asdict(self.settings),
            "iterations": self.settings.iteration_count,
            "voxel_mm": voxel_mm and list(voxel_mm),
            "attenuation": self.attenuation,
            "scatter": self.scatter,
        }
