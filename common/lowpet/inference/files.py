"""Denoising from files to files."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lowpet.inference.denoiser import Denoiser
from lowpet.inference.scans import ScanJob, ScanJobs
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, staged_volume
from lowpet_data.outputs import staged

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
        self.denoiser, self.dataset, self.strength = denoiser, dataset, strength
        self.anatomy = read_volume(Path(str(anatomy))) if anatomy else None

    def run(self) -> None:
        """As `denoise_all`, for MONAI's runner, which learns of failures only by an exception."""
        if failures := self.denoise_all()["failures"]:
            raise InputError("\n".join(["some scans failed:", *failures]))

    def denoise_all(self) -> dict[str, Any]:
        outputs, failures = [], []
        many, refused_by_disk = self.dataset.is_tree, False
        self.dataset.mark_unfinished()
        for job in tqdm(self.dataset, "Denoising", unit="scan", disable=not many or None):
            try:
                if not job.done:
                    self._denoise(job)
                outputs += job.results
            except (InputError, OSError) as error:
                message = str(error) if str(job.scan) in str(error) else f"{job.scan}: {error}"
                if not many:
                    raise InputError(message) from error
                log.error("Failed: %s", message)
                failures.append(message)
                refused_by_disk |= isinstance(error, OSError)
        if not refused_by_disk:
            self.dataset.mark_finished()
        return {"method": self.denoiser.name, "outputs": outputs, "failures": failures}

    def _denoise(self, job: ScanJob) -> None:
        if job.fault:
            raise InputError(job.fault)
        scan, overwrite = read_volume(job.scan), self.dataset.overwrite
        deviation = None
        # Only the picture needs the noisy voxels afterwards.
        options: dict[str, Any] = {"strength": self.strength, "in_place": not job.qc}
        if job.uncertainty:
            denoised, deviation = self.denoiser.with_uncertainty(scan, self.anatomy, **options)
        else:
            denoised = self.denoiser(scan, self.anatomy, **options)
        # The results appear together and the image last, so that it stands for all of them.
        with ExitStack() as results:
            for volume, file in ((denoised, job.output), (deviation, job.uncertainty)):
                if volume and file:
                    results.enter_context(staged_volume(volume, file, overwrite=overwrite))
            if job.qc:
                from lowpet.inference.picture import write_qc_picture

                picture = results.enter_context(staged(job.qc, overwrite=overwrite))
                write_qc_picture(scan, denoised, picture)
