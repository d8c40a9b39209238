"""Denoising from files to files."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lowpet.inference.scan_frames import Denoising, Method, ScanFrames
from lowpet.inference.scans import ScanJob, ScanJobs
from lowpet_data.errors import InputError
from lowpet_data.formats import derivative, read_volume, staged_volume
from lowpet_data.formats.catalog import DICOM_FILE_PREFIX
from lowpet_data.formats.screening import reason_to_skip
from lowpet_data.outputs import added_to, staged
from lowpet_data.text.switches import is_on
from lowpet_data.volume import Volume

log = logging.getLogger(__name__)


class ScanBatch:
    """Reads each job's scan when it is due, and writes its results when its last frame is in.

    In a folder it goes on past a bad scan, and lists those in its `summary`.
    """

    def __init__(
        self, method: Method, jobs: ScanJobs, anatomy: Path | str | None, strength: float
    ) -> None:
        if anatomy and not method.uses_anatomy:
            raise InputError(f"{method.name} takes no anatomical image: leave out --anatomy")
        if anatomy and len(jobs) > 1:
            raise InputError("--anatomy belongs to one scan: denoise each scan with its own")
        if jobs.uncertainty:
            method.require_uncertainty()
        self.method, self.jobs, self.strength = method, jobs, strength
        self.anatomy = read_volume(Path(str(anatomy))) if anatomy else None
        self._outputs: list[Path] = []
        self._failures: list[str] = []

    def __iter__(self) -> Iterator[Denoising]:
        jobs = self.jobs
        if done := sum(job.done for job in jobs):
            log.info("Resuming: %d of %d are done", done, len(jobs))
        with jobs.work if jobs.is_tree else ExitStack():
            if jobs.is_tree:
                self._describe_derivatives()
                _touch(jobs.mark())
            for job in tqdm(jobs, "Denoising", unit="scan", disable=not jobs.is_tree or None):
                yield from self._begin(job)

    def summary(self) -> dict[str, Any]:
        self.jobs.require_some(self._outputs or self._failures)
        skipped = sorted(f"{found}: {found.skipped}" for found in self.jobs.skipped)
        lists = {"outputs": self._outputs, "skipped": skipped, "failures": self._failures}
        return {"method": self.method.name, **lists}

    @contextmanager
    def _noting_faults(self, job: ScanJob) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            message = str(error) if str(job.found) in str(error) else f"{job.found}: {error}"
            if not self.jobs.is_tree:
                raise InputError(message) from error
            log.error("Failed: %s", message)
            self._failures.append(message)
            self.jobs.work.keep |= isinstance(error, OSError)

    def _begin(self, job: ScanJob) -> list[Denoising]:
        """None for a scan that is done, skipped or faulty."""
        with self._noting_faults(job):
            if job.done:
                self._outputs += job.results
                return []
            if job.fault:
                raise InputError(job.fault)
            scan = read_volume(job.scan)
            if self.jobs.is_tree and (reason := reason_to_skip(scan, job.scan)):
                self.jobs.skip(job.found, reason)
                return []
            # Only the picture needs the noisy voxels afterwards.
            options: dict[str, Any] = {"uncertainty": bool(job.uncertainty), "in_place": not job.qc}
            options |= {"strength": self.strength, "when_done": partial(self._save, scan, job)}
            return [Denoising(self.method, scan, self.anatomy, **options)]
        return []

    def _save(self, scan: Volume, job: ScanJob, volumes: list[Volume]) -> None:
        jobs = self.jobs
        with self._noting_faults(job):
            if jobs.is_tree:
                slices = [f for image in job.images for f in image.glob(f"{DICOM_FILE_PREFIX}*")]
                with added_to(jobs.ledger, stale=[*job.files, *slices]) as stand_in:
                    _write(scan, volumes, job.moved(jobs.out, stand_in), overwrite=False)
                _touch(jobs.mark(job))
            else:
                _write(scan, volumes, job, overwrite=jobs.overwrite)
            self._outputs += job.results

    def _describe_derivatives(self) -> None:
        for dataset, top in self.jobs.derivatives.items():
            with added_to(self.jobs.ledger, overwrite=self.jobs.overwrite) as stand_in:
                folder = stand_in / top.relative_to(self.jobs.out)
                derivative.write_description(folder, top, dataset, self.method.step(self.strength))


class ScanFiles(ScanFrames):
    """The frames of `scans`, a file or a folder, whose results go into the folder `out`.

    The other arguments are the options of `lowpet denoise`. If any scan fails, the run ends with
    an `InputError` that lists them.
    """

    def __init__(
        self,
        method: Method,
        scans: Path | str,
        out: Path | str,
        anatomy: Path | str | None = None,
        strength: float = 1.0,
        uncertainty: bool = False,
        qc: bool = False,
        overwrite: bool = False,
    ) -> None:
        jobs = ScanJobs(
            scans, out, is_on(uncertainty), is_on(qc), is_on(overwrite), into_folder=True
        )
        self._batch = ScanBatch(method, jobs, anatomy, strength)
        super().__init__(self._batch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from super().__iter__()
        summary = self._batch.summary()
        for skipped in summary["skipped"]:
            log.warning("Skipped: %s", skipped)
        if summary["failures"]:
            raise InputError("\n".join(["some scans failed:", *summary["failures"]]))


def _write(scan: Volume, volumes: list[Volume], job: ScanJob, *, overwrite: bool) -> None:
    with ExitStack() as together:
        for volume, file in zip(volumes, job.images, strict=True):
            together.enter_context(staged_volume(volume, file, overwrite=overwrite))
        if job.qc:
            from lowpet.inference.picture import write_qc_picture

            picture = together.enter_context(staged(job.qc, overwrite=overwrite))
            write_qc_picture(scan, volumes[0], picture)
    if dataset := job.found.dataset:
        for volume, file in zip(volumes, job.images, strict=True):
            derivative.complete_sidecar(file, job.scan, dataset, volume.history)


def _touch(mark: Path | None) -> None:
    if mark:
        mark.touch()
