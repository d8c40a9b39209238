"""Scoring one method on a cohort: what a bundle's evaluate.json runs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import Evaluator

from lowpet.bundles import open_bundle
from lowpet.metrics import score
from lowpet.study.sheet import write_sheet
from lowpet.study.subject import ScoredSubject
from lowpet.tracking.handler import ScoreEvents, logbook
from lowpet_data.cohort import Pair, check_images, read_cohort
from lowpet_data.formats import read_volume
from lowpet_data.outputs import Ledger, added_to, require_new

_RELEASED_HEADER = b"subject,fraction,realization,"

log = logging.getLogger(__name__)


class CohortEvaluator(Evaluator):
    """Denoises every low-dose image, and writes its scores against the full dose to metrics.csv."""

    def __init__(
        self,
        bundle_root: Path | str,
        cohort: Path | str,
        output_dir: Path | str,
        device: Any = "cpu",
        overwrite: bool = False,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        self.file, self.overwrite = Path(str(output_dir), "metrics.csv"), overwrite
        require_new(self.file, overwrite=overwrite)
        was_ours = self.file.is_file() and self.file.read_bytes().startswith(_RELEASED_HEADER)
        self.ledger = Ledger(self.file.parent, released=[self.file] * was_ours)
        self.ledger.require_own([self.file])
        self.bundle, table = open_bundle(Path(str(bundle_root))), read_cohort(Path(str(cohort)))
        table.require_pairs()
        check_images(table)
        self.seen = self.bundle.trained_on(table)
        if self.seen:
            log.warning("%d of these subjects trained this bundle: see trained_on", len(self.seen))
        self.denoiser = self.bundle.denoiser({"device": device})
        self.rows: list[dict[str, Any]] = []
        super().__init__(
            device,
            table.pairs(),
            iteration_update=self._score,
            val_handlers=val_handlers,
            event_names=[ScoreEvents],
            decollate=False,
        )
        logbook(self).name = self.bundle.name
        logbook(self).parameters = {
            "cohort_subjects": len(table.subjects),
            "subjects_trained_on": len(self.seen),
            "images": len(table.pairs()),
        }

    def _score(self, _: Any, pair: Pair) -> None:
        low = pair.low
        anatomy = read_volume(low.anatomy) if low.anatomy and self.denoiser.uses_anatomy else None
        subject = ScoredSubject(pair.full, "independent")
        denoised = self.denoiser(subject.read(low.image), anatomy)
        scores = score(denoised.data, subject.full.data, subject.mask)
        self.rows.append(
            {
                "subject": low.subject,
                "fraction": low.fraction,
                "realization": low.realization,
                "method": self.bundle.name,
                **scores,
                "trained_on": low.subject in self.seen,
            }
        )
        if len(self.rows) == self.state.epoch_length:
            self._report(list(scores))

    def _report(self, metrics: list[str]) -> None:
        table = pd.DataFrame(self.rows)
        self.state.metrics = table.groupby("subject")[metrics].mean().mean().to_dict()
        self.fire_event(ScoreEvents.SCORED)
        with added_to(self.ledger, overwrite=self.overwrite) as folder:
            write_sheet(table, folder / self.file.name)
        print(", ".join(f"{name} {value:.4g}" for name, value in self.state.metrics.items()))
