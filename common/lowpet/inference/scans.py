"""Which scans a path holds, and where each one's results go. Nothing here imports torch."""

import os
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats import derivative, output_name, output_path, read_volume, require_writable
from lowpet_data.formats.bids import sidecar_path
from lowpet_data.formats.catalog import stem
from lowpet_data.formats.naming import files_of, format_for
from lowpet_data.formats.screening import is_denoised, reason_to_skip
from lowpet_data.formats.survey import Found, require_folder_for_series, survey
from lowpet_data.outputs import Ledger, refuse_to_replace, require_new
from lowpet_data.unfinished import Unfinished


@dataclass(frozen=True)
class ScanJob:
    """`fault` says why a scan in a folder cannot be done. A `done` one is from a stopped run."""

    found: Found
    output: Path
    uncertainty: Path | None = None
    qc: Path | None = None
    fault: str = ""
    done: bool = False

    @property
    def scan(self) -> Path:
        return self.found.path

    @property
    def images(self) -> list[Path]:
        return [file for file in (self.output, self.uncertainty) if file]

    @property
    def results(self) -> list[Path]:
        return [file for file in (*self.images, self.qc) if file]

    @property
    def files(self) -> list[Path]:
        """The results with their data files and sidecars. A series' folder is not among them."""
        files = [file for result in self.results for file in files_of(result)]
        return [file for file in files if not file.is_dir()]

    def moved(self, old: Path, new: Path) -> "ScanJob":
        """The job with its results under the folder `new`."""
        uncertainty, qc = (f and new / f.relative_to(old) for f in (self.uncertainty, self.qc))
        return ScanJob(self.found, new / self.output.relative_to(old), uncertainty, qc)


class ScanJobs:
    """One scan, or every PET scan in a folder tree. Checks every output first.

    `into_folder` makes `out` a folder for a single scan too. `identity` stands for the method and
    its settings: a tree that was stopped is resumed only with the same one. `skipped` has the
    images that are passed over, and `derivatives` each BIDS data set's folder of results.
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
        series: str | None = None,
    ) -> None:
        typed_as_folder = str(out).endswith(("/", os.sep))
        self.root, self.out = Path(str(scans)), Path(str(out))
        self.uncertainty, self.qc, self.overwrite = uncertainty, qc, overwrite
        self.skipped: list[Found] = []
        self.derivatives: dict[Path, Path] = {}
        self.jobs: list[ScanJob] = []
        self.work, self.ledger = Unfinished(self.out), Ledger(self.out, self._earlier_files())
        self._identity = identity and (identity, str(self.root.resolve()), uncertainty, qc, series)
        found = self._find(series)
        to_one_image = bool(format_for(self.out)) and not typed_as_folder
        if to_one_image and len(found) > 1:
            found = [each for each in found if not self._skips(each)]
        self.require_some(found)
        self.is_tree = found[0].path != self.root or len(found) > 1
        self.is_tree &= not (len(found) == 1 and to_one_image)
        if not self.is_tree:
            into_folder = typed_as_folder or (into_folder and found[0].path.is_file())
            self._plan_one(found[0], into_folder=into_folder)
        elif to_one_image or self.out.is_file():
            raise InputError(f"{scans} holds {len(found)} scans: the output must be a folder")
        else:
            self._plan_tree(found)

    def __iter__(self) -> Iterator[ScanJob]:
        return iter(self.jobs)

    def __len__(self) -> int:
        return len(self.jobs)

    def mark(self, job: ScanJob | None = None) -> Path | None:
        """The empty file that says that this run has begun, or gave `job` its present results."""
        inputs = (job.scan, sidecar_path(job.scan.resolve()), job.results) if job else ()
        return self.work.place(self._identity, inputs) if self._identity else None

    def skip(self, found: Found, reason: str) -> None:
        self.skipped.append(replace(found, skipped=reason))

    def require_some(self, scans: Sized) -> None:
        if not scans and not self.skipped:
            raise InputError(f"{self.root} holds no image")
        if not scans:
            reasons = [f"{found}: {found.skipped}" for found in self.skipped]
            raise InputError("\n  ".join([f"{self.root} holds no PET scan to denoise:", *reasons]))

    def _find(self, series: str | None) -> list[Found]:
        if not self.root.is_dir():
            if series is not None:
                require_folder_for_series(self.root)
            return [Found(self.root)]
        results = self.out.resolve()
        inside = self.root.resolve() in results.parents
        found = [
            replace(each, skipped="it is in the output folder")
            if inside and each.path.resolve().is_relative_to(results)
            else each
            for each in survey(self.root, series)
        ]
        self.skipped = [each for each in found if each.skipped]
        return [each for each in found if not each.skipped]

    def _skips(self, found: Found) -> bool:
        """Reads the scan, so it is asked here only where the answer changes the plan."""
        with suppress(InputError, OSError):
            if reason := reason_to_skip(read_volume(found.path), found.path):
                self.skip(found, reason)
                return True
        return False

    def _plan_one(self, found: Found, *, into_folder: bool) -> None:
        named = f"{self.out}/" if into_folder else self.out
        job = self._job(replace(found, dataset=None), output_path(found.path, named))
        self._require_writable(job, overwrite=self.overwrite)
        # The user has agreed to lose the image that they named, but nothing else.
        agreed = [] if into_folder or self.out.is_dir() else files_of(job.output)
        present = [file for file in job.files if file.exists() and file not in agreed]
        ours = list(_written_earlier(job)) if present else []
        refuse_to_replace([file for file in present if file not in ours])
        self.jobs = [job]

    def _plan_tree(self, found: list[Found]) -> None:
        require_new(self.out, overwrite=True, inputs=[self.root])
        begun = self.mark()
        resumes = not self.overwrite and begun is not None and begun.exists()
        self.jobs = list(map(self._job_in_tree, found))
        owners = {job.scan.resolve(): job.found for job in self.jobs}
        checked = []
        for job in self.jobs:
            try:
                job = self._checked(job, owners, resumes=resumes)
            except InputError:
                if self._skips(job.found):
                    continue
                raise
            if not (job.fault and self._skips(job.found)):
                checked.append(job)
        self.jobs = checked

    def _checked(self, job: ScanJob, owners: dict[Path, Found], *, resumes: bool) -> ScanJob:
        if job.fault:
            return job
        # Two formats can map to one name, and a result must never replace another or an input.
        for file in job.results:
            if (other := owners.setdefault(file.resolve(), job.found)) != job.found:
                fault = f"its result, {file}, would clash with {other}: rename one of them"
                return replace(job, fault=fault)
        mark = self.mark(job)
        if resumes and mark and mark.exists():
            return replace(job, done=True)
        self._require_writable(job, overwrite=self.overwrite or resumes)
        self.ledger.require_own(job.files)
        return job

    def _job_in_tree(self, found: Found) -> ScanJob:
        if dataset := found.dataset:
            inner = self.root in dataset.parents and found.path.is_relative_to(dataset)
            top = self.out / (derivative.within(dataset, self.root) if inner else "")
            self.derivatives[dataset] = top
            place = top / derivative.within(found.path, dataset)
            return self._job(found, place.with_name(derivative.described(place.name, "denoised")))
        place = self.out / found.path.relative_to(self.root)
        try:
            name = found.name or output_name(found.path)
        except (InputError, OSError) as error:
            return ScanJob(found, place, fault=str(error))
        return self._job(found, place / name if found.path == self.root else place.with_name(name))

    def _job(self, found: Found, output: Path) -> ScanJob:
        name = stem(output) if format_for(output) else output.name
        deviation = f"{name}_sd{output.name[len(name) :]}"
        if found.dataset:
            deviation = derivative.described(output.name, "SD")
        return ScanJob(
            found,
            output,
            output.with_name(deviation) if self.uncertainty else None,
            output.with_name(f"{name}_qc.png") if self.qc else None,
        )

    def _require_writable(self, job: ScanJob, *, overwrite: bool) -> None:
        for image in job.images:
            require_writable(image, overwrite=overwrite, source=job.scan)
        if job.qc:
            require_new(job.qc, overwrite=overwrite)

    def _earlier_files(self) -> Iterator[Path]:
        for job in self.jobs:
            yield from _written_earlier(job)


def _written_earlier(job: ScanJob) -> Iterator[Path]:
    """Where no ledger lists them, results are known by their history."""
    for image in filter(Path.exists, job.images):
        with suppress(InputError):
            if is_denoised(read_volume(image)):
                yield from files_of(image)
                if job.qc and job.qc.is_file() and b"Matplotlib" in job.qc.read_bytes():
                    yield job.qc
