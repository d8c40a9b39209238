"""The job that trains one method on one fold's training subjects."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowpet.bundles import Bundle
from lowpet.commands.train import train
from lowpet_data.cohort import Cohort, write_cohort


@dataclass(frozen=True)
class TrainingJob:
    """Trains `bundle`'s recipe from scratch, into `folder`."""

    bundle: Bundle
    training: Cohort
    minutes: float
    seed: int
    tracking: bool
    folder: Path

    def run(self) -> None:
        self.folder.parent.mkdir(exist_ok=True)
        table = write_cohort(self.training.scans, self.folder.parent)
        options: dict[str, Any] = {"seed": self.seed, "tracking": self.tracking, "overwrite": True}
        minutes, start = self.minutes, None
        if ancestor := self.bundle.config("train").get("init"):
            # A recipe that builds on another bundle gets this fold's own, within the same budget.
            minutes, start = minutes / 2, self.folder.with_name("start")
            if not start.exists():
                train(ancestor, table, start, minutes=minutes, **options)
        train(self.bundle.folder, table, self.folder, minutes=minutes, init=start, **options)
