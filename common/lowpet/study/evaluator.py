"""Scoring one method on a cohort as `lowpet compare` does: what a bundle's evaluate.json runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import Evaluator

from lowpet.bundles import open_bundle
from lowpet.metrics import HIGHER_IS_BETTER
from lowpet.study.plan import plan_study
from lowpet.study.scoring import score_subject
from lowpet.study.sheet import write_sheet
from lowpet.tracking.handler import ScoreEvents, logbook
from lowpet_data.cohort import read_cohort
from lowpet_data.outputs import Ledger, added_to, require_new
from lowpet_data.text.switches import is_on

_RELEASED_HEADER = b"subject,fraction,realization,"


class CohortEvaluator(Evaluator):
    """Writes the bundle's rows of a study's metrics.csv. Subjects that trained it are left out."""

    def __init__(
        self,
        bundle_root: Path | str,
        cohort: Path | str,
        output_dir: Path | str,
        device: Any = "cpu",
        overwrite: bool = False,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        self.file, self.overwrite = Path(str(output_dir), "metrics.csv"), is_on(overwrite)
        require_new(self.file, overwrite=self.overwrite)
        was_ours = self.file.is_file() and self.file.read_bytes().startswith(_RELEASED_HEADER)
        self.ledger = Ledger(self.file.parent, released=[self.file] * was_ours)
        self.ledger.require_own([self.file])
        self.plan = plan_study(read_cohort(str(cohort)), [open_bundle(Path(str(bundle_root)))])
        [(self.method, bundle)] = self.plan.methods.items()
        self.denoisers = {self.method: bundle.denoiser({"device": device})}
        self.rows: list[dict[str, Any]] = []
        super().__init__(
            device,
            self.plan.cohort.subjects,
            iteration_update=self._score,
            val_handlers=val_handlers,
            event_names=[ScoreEvents],
            decollate=False,
        )
        logbook(self).name = bundle.name
        logbook(self).parameters = {
            "cohort_subjects": len(self.plan.cohort.subjects),
            "subjects_trained_on": len(self.plan.left_out),
            "images": len(self.plan.cohort.pairs()),
        }

    def _score(self, _: Any, subject: str) -> None:
        pairs = self.plan.cohort.subset([subject]).pairs()
        self.rows += [
            record["scan"] | {"method": self.method} | record["methods"][self.method]["scores"]
            for record in score_subject(pairs, self.denoisers, self.plan.truth)
        ]
        if self.state.iteration == self.state.epoch_length:
            self._report()

    def _report(self) -> None:
        table = pd.DataFrame(self.rows).drop(columns="seconds")
        self.state.metrics = table.groupby("subject")[[*HIGHER_IS_BETTER]].mean().mean().to_dict()
        self.fire_event(ScoreEvents.SCORED)
        with added_to(self.ledger, overwrite=self.overwrite) as folder:
            write_sheet(table, folder / self.file.name)
        print(", ".join(f"{name} {value:.4g}" for name, value in self.state.metrics.items()))
