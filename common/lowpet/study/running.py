"""Running a plan's jobs, here or on a cluster, and gathering what they measured."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import methodcaller

import pandas as pd
from tqdm import tqdm

from lowpet.bundles import Bundle
from lowpet.metrics import LesionFigures
from lowpet.study import noise_bins
from lowpet.study.plan import Fold, Plan
from lowpet.study.results import SCAN_KEYS, Results
from lowpet.study.retraining import TrainingJob
from lowpet.study.scoring import ScoringJob
from lowpet_data.parallel.jobs import run_jobs
from lowpet_data.unfinished import Unfinished

log = logging.getLogger(__name__)
Retrained = Mapping[Fold, Mapping[str, Bundle]]


@dataclass(frozen=True)
class Runner:
    """Runs the jobs whose results are not yet in `work`. A job holds one subject or fold."""

    plan: Plan
    work: Unfinished
    scheduler: str | None
    workers: int

    def retrain(self, *, tracking: bool) -> Retrained:
        """Each fold's own bundle of every method that learns."""
        jobs = {
            fold: {
                name: self._training_job(fold, name, tracking)
                for name, bundle in self.plan.methods.items()
                if bundle.learns and fold.training
            }
            for fold in self.plan.folds
        }
        self._run([job for own in jobs.values() for job in own.values()], "training")
        return {
            fold: {name: Bundle(job.folder) for name, job in own.items()}
            for fold, own in jobs.items()
        }

    def score(self, retrained: Retrained) -> Results:
        plan = self.plan
        folds = {subject: fold for fold in plan.folds for subject in fold.scored}
        jobs = {
            subject: self._scoring_job(subject, {**plan.methods, **retrained[folds[subject]]})
            for subject in plan.cohort.subjects
        }
        self._run(list(jobs.values()), "subject")
        return _gathered(plan, jobs, folds)

    def _training_job(self, fold: Fold, name: str, tracking: bool) -> TrainingJob:
        plan, bundle = self.plan, self.plan.methods[name]
        training = plan.cohort.subset(fold.training)
        folder = self.work.place(training.scans, bundle.digest(), name, plan.minutes, plan.seed)
        run_name = f"{name}, fold {fold.number}" if tracking else None
        return TrainingJob(bundle, training, plan.minutes, plan.seed, run_name, folder / "bundle")

    def _scoring_job(self, subject: str, methods: Mapping[str, Bundle]) -> ScoringJob:
        cohort, own = self.plan.cohort, self.plan.cohort.subset([subject])
        with_counts = all(scan.counts for scan in cohort.scans if scan.fraction < 1)
        settings = self.plan.truth, with_counts, subject == cohort.scans[0].subject
        digests = [(name, bundle.digest()) for name, bundle in methods.items()]
        folder = self.work.place(own.scans, digests, settings)
        return ScoringJob(own, methods, *settings, folder)

    def _run(self, jobs: Sequence[TrainingJob | ScoringJob], unit: str) -> None:
        waiting = [job for job in jobs if not job.folder.exists()]
        done = len(jobs) - len(waiting)
        if done:
            log.info("Resuming: %d of %d %ss are done", done, len(jobs), unit)
        if waiting:
            running = run_jobs(methodcaller("run"), waiting, self.scheduler, workers=self.workers)
            for _ in tqdm(running, "Comparing", len(jobs), unit=unit, initial=done, disable=None):
                pass


def _gathered(plan: Plan, jobs: Mapping[str, ScoringJob], folds: Mapping[str, Fold]) -> Results:
    """The rows come in the table's order, whatever order the jobs finished in."""
    edges = {
        fold: noise_bins.fit_bins(
            record for subject in fold.training or fold.scored for record in jobs[subject].records()
        )
        for fold in plan.folds
    }
    scans, lesions, bins, full_dose = [], [], [], []
    hot_spots_left_out = 0
    for subject, job in jobs.items():
        fold, records = folds[subject], job.records()
        hot_spots_left_out += records[0]["hot_spot_left_out"]
        for record in records:
            full_dose.append(record["scan"] | record["full_dose"])
            bins += list(noise_bins.gains(record, edges[fold]))
            for method, measured in record["methods"].items():
                keys = {**record["scan"], "method": method}
                scans.append(keys | measured["scores"] | {"fold": fold.number})
                lesions += [keys | lesion for lesion in measured["lesions"]]
    lesion_columns = [field.name for field in fields(LesionFigures)]
    return Results(
        truth=plan.truth,
        scans=pd.DataFrame(scans).drop(columns=[] if plan.retrains else ["fold"]),
        lesions=pd.DataFrame(lesions, columns=[*SCAN_KEYS, *lesion_columns]),
        bins=pd.DataFrame(bins, columns=[*SCAN_KEYS, "bin", "gain_db"]),
        full_dose=pd.DataFrame(full_dose),
        previews=next(iter(jobs.values())).previews(),
        hot_spots_left_out=hot_spots_left_out,
        separate_scans=sum(not pair.low.nested for pair in plan.cohort.pairs()),
    )
