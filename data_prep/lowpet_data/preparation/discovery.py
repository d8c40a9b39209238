"""The subjects in a folder of raw data."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.formats.catalog import stem
from lowpet_data.formats.finding import scans_in, walk
from lowpet_data.formats.survey import survey
from lowpet_data.listmode import find_listmode, is_listmode, is_unreadable, scan_file, subject_name
from lowpet_data.preparation.subject import DESCRIPTION_NAME, Subject, description_in, read_subject

_FAULTS_SHOWN = 10

log = logging.getLogger(__name__)


def find_subjects(raw: Path) -> list[Subject]:
    """Each folder in `raw` is a subject, and so is each loose list-mode file or 4D image.

    If `raw` has a `subject.json` of its own, it is the one subject. A scan that serves as a
    normalisation is no subject and no bed.
    """
    damaged: list[str] = []
    if description_in(raw):
        folders, subjects, faults = [raw], [], []
    else:
        folders = sorted(path for path in raw.iterdir() if path.is_dir() and path.name[0] != ".")
        subjects = [Subject(subject_name(path), (path,)) for path in find_listmode(raw)]
        images = _dynamic(scans_in(*next(walk(raw))), damaged)
        subjects += [Subject(stem(path), image=path) for path in images]
        faults = _unreadable(raw)
    for folder in folders:
        try:
            subject = _with_image(read_subject(folder), folder, damaged)
        except InputError as error:
            faults.append(str(error))
            continue
        if not subject.image and list(subject.beds) == find_listmode(folder):
            faults += _unreadable(folder)
        if subject.beds or subject.image:
            subjects.append(subject)
        elif description_in(folder):
            faults.append(f"{folder} has no list mode or 4D image: name it under 'beds' or 'image'")
        else:
            log.warning(f"{folder} has no list mode or 4D image, so it is not a subject")
    # Beside list mode, a file that only looks like an image is most likely a sinogram.
    if any(subject.image for subject in subjects) or not subjects:
        faults += damaged
    subjects = _without_normalizations(subjects)
    names = Counter(subject.name.strip().casefold() for subject in subjects)
    faults += [f"{raw} has two subjects named '{n}': rename one" for n in names if names[n] > 1]
    refuse_together(faults)
    if not subjects:
        raise InputError(
            f"{raw} has no subjects: it needs list-mode files or 4D images of short frames, or "
            f"a folder for each subject, with an optional {DESCRIPTION_NAME}"
        )
    return sorted(subjects, key=lambda subject: subject.name)


def refuse_together(faults: Iterable[str]) -> None:
    """Name the faults at once, so that one round of fixes is enough."""
    lines = list(dict.fromkeys(faults))
    if len(lines) > _FAULTS_SHOWN:
        lines[_FAULTS_SHOWN:] = [f"and {len(lines) - _FAULTS_SHOWN} more"]
    if lines:
        raise InputError("\n".join(lines))


def _with_image(subject: Subject, folder: Path, damaged: list[str]) -> Subject:
    """Without list mode, the folder's one 4D PET image is its scan, among any other series."""
    if subject.beds or subject.image:
        return subject
    images = _dynamic([found.path for found in survey(folder) if not found.skipped], damaged)
    if len(images) > 1:
        names = ", ".join(str(image.relative_to(folder)) for image in images[:5])
        raise InputError(
            f"{folder} is taken for one subject, but has {len(images)} 4D images ({names}): name "
            f"one under 'image' in its {DESCRIPTION_NAME}, or give each subject a folder for its "
            f"image and its {DESCRIPTION_NAME}"
        )
    return replace(subject, image=images[0] if images else None)


def _dynamic(scans: list[Path], damaged: list[str]) -> list[Path]:
    """Those with several frames. Why any cannot be read is added to `damaged`."""
    found = []
    for scan in scans:
        try:
            found += [scan] * (read_volume(scan).frame_count > 1)
        except InputError as error:
            damaged += [str(error)] * (not is_listmode(scan))
    return found


def _unreadable(folder: Path) -> list[str]:
    """Passing over these would drop a subject or a bed in silence."""
    return [
        f"{path} is empty, has no header or is not list mode: replace it or move it away"
        for path in sorted(folder.iterdir())
        if path.name[0] != "." and is_unreadable(path)
    ]


def _without_normalizations(subjects: list[Subject]) -> list[Subject]:
    used = {_data_file(subject.normalization) for subject in subjects if subject.normalization}
    kept = [
        replace(subject, beds=tuple(bed for bed in subject.beds if _data_file(bed) not in used))
        for subject in subjects
    ]
    return [subject for subject in kept if subject.beds or subject.image]


def _data_file(path: Path) -> Path:
    return scan_file(path).resolve()
