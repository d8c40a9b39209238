"""Which scans a path holds, and where each one's results go. Nothing here imports torch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats import find_scans, output_name, output_path, require_writable
from lowpet_data.formats.catalog import stem
from lowpet_data.formats.naming import format_for
from lowpet_data.outputs import require_new


@dataclass(frozen=True)
class ScanJob:
    """`fault` says why a scan in a folder cannot be done."""

    scan: Path
    output: Path
    uncertainty: Path | None = None
    qc: Path | None = None
    fault: str = ""


class ScanJobs:
    """One scan, or every scan in a folder tree under the same names. Checks every output first.

    `into_folder` makes `out` a folder for a single scan too.
    """

    def __init__(
        self,
        scans: Path | str,
        out: Path | str,
        uncertainty: bool = False,
        qc: bool = False,
        overwrite: bool = False,
        into_folder: bool = False,
    ) -> None:
        scans, out = Path(str(scans)), Path(str(out))
        self.uncertainty, self.qc, self.overwrite = uncertainty, qc, overwrite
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
        self.jobs = [self._job_in_tree(scan, scans, out) for scan in found]
        self._mark_clashes()

    def __iter__(self) -> Iterator[ScanJob]:
        return iter(self.jobs)

    def __len__(self) -> int:
        return len(self.jobs)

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
        for image in [output, deviation][: 1 + self.uncertainty]:
            require_writable(image, overwrite=self.overwrite, source=scan)
        if self.qc:
            require_new(picture, overwrite=self.overwrite)
        return ScanJob(
            scan, output, deviation if self.uncertainty else None, picture if self.qc else None
        )

    def _mark_clashes(self) -> None:
        """Two formats can map to one name, and a result must never replace another or an input."""
        owners = {job.scan.resolve(): job.scan for job in self.jobs}
        for index, job in enumerate(self.jobs):
            for file in filter(None, (job.output, job.uncertainty, job.qc)):
                if (other := owners.setdefault(file.resolve(), job.scan)) != job.scan:
                    fault = f"its result, {file}, would clash with {other}: rename one of them"
                    self.jobs[index] = replace(job, fault=fault)


def _scans_outside(folder: Path, out: Path) -> list[Path]:
    """The folder's scans, less an earlier run's results if `out` lies inside it."""
    results = out.resolve()
    inside = folder.resolve() in results.parents
    return [s for s in find_scans(folder) if not (inside and s.resolve().is_relative_to(results))]
