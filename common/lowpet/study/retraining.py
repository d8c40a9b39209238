"""The job that trains one method on one fold's training subjects."""

from dataclasses import dataclass
from pathlib import Path

from lowpet.bundles import Bundle, open_bundle
from lowpet_data.cohort import Cohort, write_cohort


@dataclass(frozen=True)
class TrainingJob:
    """Trains `bundle`'s recipe from scratch, into `folder`. With a `run_name`, it is tracked."""

    bundle: Bundle
    training: Cohort
    minutes: float
    seed: int
    run_name: str | None
    folder: Path

    def run(self) -> None:
        self.folder.parent.mkdir(exist_ok=True)
        table = write_cohort(self.training.scans, self.folder.parent)
        minutes, start = self.minutes, None
        if ancestor := self.bundle.config("train").get("init"):
            # A recipe that builds on another bundle gets this fold's own, within the same budget.
            minutes, start = minutes / 2, Bundle(self.folder.with_name("start"))
            if not start.folder.exists():
                self._train(open_bundle(ancestor), table, start.folder, minutes, None)
        self._train(self.bundle, table, self.folder, minutes, start)

    def _train(
        self, bundle: Bundle, table: Path, out: Path, minutes: float, start: Bundle | None
    ) -> None:
        from lowpet.training.recipe import run_recipe

        settings = {"minutes": minutes, "seed": self.seed}
        name = self.run_name and self.run_name + ("" if out == self.folder else f" ({out.name})")
        run_recipe(bundle, table, out, settings, start=start, run_name=name, overwrite=True)
