"""Denoising from files to files."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lowpet.inference.denoiser import Denoiser
from lowpet.inference.scans import ScanJob, ScanJobs
from lowpet_data.errors import InputError
from lowpet_data.formats import derivative, read_volume, staged_volume
from lowpet_data.formats.catalog import DICOM_FILE_PREFIX
from lowpet_data.formats.screening import reason_to_skip
from lowpet_data.outputs import added_to, staged
from lowpet_data.volume import Volume

log = logging.getLogger(__name__)


class ScanEvaluator:
    """Denoises each scan. In a folder it goes on past a bad one, and lists those at the end."""

    def __init__(
        self,
        denoiser: Denoiser,
        dataset: ScanJobs,
        anatomy: Path | str | None = None,
        strength: float = 1.0,
    ) -> None:
        if anatomy and not denoiser.uses_anatomy:
            raise InputError(f"{denoiser.name} takes no anatomical image: leave out --anatomy")
        if anatomy and len(dataset) > 1:
            raise InputError("--anatomy belongs to one scan: denoise each scan with its own")
        if dataset.uncertainty:
            denoiser.require_uncertainty()
        self.denoiser, self.jobs, self.strength = denoiser, dataset, strength
        self.anatomy = read_volume(Path(str(anatomy))) if anatomy else None

    def run(self) -> None:
        """As `denoise_all`, for MONAI's runner, which learns of failures only by an exception."""
        result = self.denoise_all()
        for skipped in result["skipped"]:
            log.warning("Skipped: %s", skipped)
        if result["failures"]:
            raise InputError("\n".join(["some scans failed:", *result["failures"]]))

    def denoise_all(self) -> dict[str, Any]:
        outputs, failures = self._denoise_tree() if self.jobs.is_tree else (self._denoise_one(), [])
        self.jobs.require_some(outputs or failures)
        skipped = [f"{found}: {found.skipped}" for found in self.jobs.skipped]
        lists = {"outputs": outputs, "skipped": sorted(skipped), "failures": failures}
        return {"method": self.denoiser.name, **lists}

    def _denoise_one(self) -> list[Path]:
        (job,) = self.jobs
        try:
            self._write(read_volume(job.scan), job, overwrite=self.jobs.overwrite)
        except (InputError, OSError) as error:
            raise InputError(_naming_its_scan(error, job)) from error
        return job.results

    def _denoise_tree(self) -> tuple[list[Path], list[str]]:
        outputs: list[Path] = []
        jobs, failures = self.jobs, []
        if done := sum(job.done for job in jobs):
            log.info("Resuming: %d of %d are done", done, len(jobs))
        with jobs.work:
            self._describe_derivatives()
            _touch(jobs.mark())
            for job in tqdm(jobs, "Denoising", unit="scan", disable=None):
                try:
                    outputs += job.results if job.done else self._add_to_tree(job)
                except (InputError, OSError) as error:
                    failures.append(_naming_its_scan(error, job))
                    log.error("Failed: %s", failures[-1])
                    jobs.work.keep |= isinstance(error, OSError)
        return outputs, failures

    def _describe_derivatives(self) -> None:
        for dataset, top in self.jobs.derivatives.items():
            with added_to(self.jobs.ledger, overwrite=self.jobs.overwrite) as stand_in:
                folder = stand_in / top.relative_to(self.jobs.out)
                derivative.write_description(
                    folder, top, dataset, self.denoiser.step(self.strength)
                )

    def _add_to_tree(self, job: ScanJob) -> list[Path]:
        if job.fault:
            raise InputError(job.fault)
        scan = read_volume(job.scan)
        if reason := reason_to_skip(scan, job.scan):
            self.jobs.skip(job.found, reason)
            return []
        slices = [file for image in job.images for file in image.glob(f"{DICOM_FILE_PREFIX}*")]
        with added_to(self.jobs.ledger, stale=[*job.files, *slices]) as stand_in:
            self._write(scan, job.moved(self.jobs.out, stand_in), overwrite=False)
        _touch(self.jobs.mark(job))
        return job.results

    def _write(self, scan: Volume, job: ScanJob, *, overwrite: bool) -> None:
        # Only the picture needs the noisy voxels afterwards.
        options: dict[str, Any] = {"strength": self.strength, "in_place": not job.qc}
        if job.uncertainty:
            volumes = list(self.denoiser.with_uncertainty(scan, self.anatomy, **options))
        else:
            volumes = [self.denoiser(scan, self.anatomy, **options)]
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


def _naming_its_scan(error: Exception, job: ScanJob) -> str:
    return str(error) if str(job.found) in str(error) else f"{job.found}: {error}"


def _touch(mark: Path | None) -> None:
    if mark:
        mark.touch()
