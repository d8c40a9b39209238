"""Which scans a path holds, and where each one's results go. Nothing here imports torch."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats import find_scans, output_name, output_path, require_writable
from lowpet_data.formats.catalog import stem
from lowpet_data.formats.naming import format_for
from lowpet_data.outputs import require_new

log = logging.getLogger(__name__)
_UNFINISHED = ".lowpet-unfinished"


@dataclass(frozen=True)
class ScanJob:
    """`fault` says why a scan in a folder cannot be done. A `done` one is from a stopped run."""

    scan: Path
    output: Path
    uncertainty: Path | None = None
    qc: Path | None = None
    fault: str = ""
    done: bool = False

    @property
    def results(self) -> list[Path]:
        return [file for file in (self.output, self.uncertainty, self.qc) if file]


class ScanJobs:
    """One scan, or every scan in a folder tree under the same names. Checks every output first.

    `into_folder` makes `out` a folder for a single scan too. `identity` stands for the method and
    its settings: a tree that was stopped is resumed only with the same one.
    """

    def __init__(
        self,
        scans: Path | str,
        out: Path | str,
        uncertainty: bool = False,
        qc: bool = False,
        overwrite: bool = False,
        into_folder: bool = False,
        identity: str | None = None,
    ) -> None:
        scans, out = Path(str(scans)), Path(str(out))
        self.uncertainty, self.qc, self.overwrite = uncertainty, qc, overwrite
        self._marker, self._resumed = out / _UNFINISHED, False
        self._identity = None if overwrite else identity
        found = _scans_outside(scans, out) if scans.is_dir() else [scans]
        if not found:
            raise InputError(f"{scans} holds no image")
        self.is_tree = found != [scans] and not (len(found) == 1 and format_for(out))
        if not self.is_tree:
            named = out / output_name(scans) if into_folder and scans.is_file() else out
            self.jobs = [self._job(found[0], output_path(found[0], named))]
            return
        if format_for(out) or out.is_file():
            raise InputError(f"{scans} holds {len(found)} scans: the output must be a folder")
        require_new(out, overwrite=True, inputs=[scans])
        self._resumed = self._marker.is_file() and self._marker.read_text() == self._identity
        self.jobs = [self._job_in_tree(scan, scans, out) for scan in found]
        self._mark_clashes()

    def __iter__(self) -> Iterator[ScanJob]:
        return iter(self.jobs)

    def __len__(self) -> int:
        return len(self.jobs)

    def mark_unfinished(self) -> None:
        """Every output was new when the marker was made, so those that are younger are ours."""
        if self._resumed:
            log.info("Resuming: %d of %d are done", sum(job.done for job in self), len(self))
        elif self.is_tree and self._identity:
            self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._marker.write_text(self._identity)
        else:
            self.mark_finished()

    def mark_finished(self) -> None:
        if self.is_tree:
            self._marker.unlink(missing_ok=True)

    def _job_in_tree(self, scan: Path, root: Path, out: Path) -> ScanJob:
        place = out / scan.relative_to(root)
        try:
            name = output_name(scan)
        except (InputError, OSError) as error:
            return ScanJob(scan, place, fault=str(error))
        return self._job(scan, out / name if scan == root else place.with_name(name))

    def _job(self, scan: Path, output: Path) -> ScanJob:
        name = stem(output) if format_for(output) else output.name
        deviation = output.with_name(f"{name}_sd{output.name[len(name) :]}")
        picture = output.with_name(f"{name}_qc.png")
        job = ScanJob(
            scan, output, deviation if self.uncertainty else None, picture if self.qc else None
        )
        if self._resumed and all(_is_younger(file, self._marker, scan) for file in job.results):
            return replace(job, done=True)
        for image in [output, deviation][: 1 + self.uncertainty]:
            require_writable(image, overwrite=self.overwrite, source=scan)
        if self.qc:
            require_new(picture, overwrite=self.overwrite)
        return job

    def _mark_clashes(self) -> None:
        """Two formats can map to one name, and a result must never replace another or an input."""
        owners = {job.scan.resolve(): job.scan for job in self.jobs}
        for index, job in enumerate(self.jobs):
            for file in job.results:
                if (other := owners.setdefault(file.resolve(), job.scan)) != job.scan:
                    fault = f"its result, {file}, would clash with {other}: rename one of them"
                    self.jobs[index] = replace(job, fault=fault)


def _is_younger(file: Path, *others: Path) -> bool:
    return file.exists() and all(file.stat().st_mtime >= each.stat().st_mtime for each in others)


def _scans_outside(folder: Path, out: Path) -> list[Path]:
    """The folder's scans, less an earlier run's results if `out` lies inside it."""
    results = out.resolve()
    inside = folder.resolve() in results.parents
    return [s for s in find_scans(folder) if not (inside and s.resolve().is_relative_to(results))]
