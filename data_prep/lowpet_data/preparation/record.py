"""A finished subject's `prepared.json`: how it was made and from what, so that a run can resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from lowpet_data.cohort import Scan
from lowpet_data.formats.catalog import stem
from lowpet_data.listmode import ListMode
from lowpet_data.preparation.subject import FRAME_KEYS, Subject
from lowpet_data.text.json_files import write_json

RECORD_NAME = "prepared.json"
_SAMPLE_BYTES = 1 << 22


@dataclass(frozen=True)
class Record:
    """`images` has each image's file, fraction, realisation and counts; `extras`, the mask's file
    and the like."""

    options: dict[str, Any]
    inputs: str
    images: list[dict[str, Any]]
    extras: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None unless the subject in `folder` is whole."""
        try:
            record = cls(**json.loads((folder / RECORD_NAME).read_bytes()))
            files = [*(image["image"] for image in record.images), *record.extras.values()]
            return record if all((folder / name).is_file() for name in files) else None
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write(self, folder: Path) -> None:
        write_json(asdict(self), folder / RECORD_NAME)

    def scans(self, folder: Path) -> list[Scan]:
        extras = {column: folder / name for column, name in self.extras.items()}
        return [
            Scan(folder.name, **{**image, "image": folder / image["image"], **extras})
            for image in self.images
        ]


def fingerprint(subject: Subject, beds: Sequence[ListMode]) -> str:
    """A digest of the subject's numbers, and of its files' sizes and both their ends.

    Moving or copying the raw data leaves it the same.
    """
    digest = hashlib.sha256()
    inputs = {**vars(subject), "beds": [file for bed in beds for file in bed.files]}
    if image := subject.image:
        # With its sidecar, or the voxels of a header.
        start = f"{stem(image)}."
        inputs["image"] = [
            image,
            *sorted(f for f in image.parent.iterdir() if f.name.startswith(start)),
        ]
    else:
        # List mode's digests were stored before there were such keys.
        inputs = {key: value for key, value in inputs.items() if key not in FRAME_KEYS}
    for key, value in inputs.items():
        digest.update(key.encode())
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, Path):
                digest.update(repr(item).encode())
                continue
            for file in sorted(item.iterdir()) if item.is_dir() else [item]:
                digest.update(_ends(file) if file.is_file() else b"")
    return digest.hexdigest()


def _ends(path: Path) -> bytes:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(max(len(start), size - _SAMPLE_BYTES))
        return b"%d" % size + start + file.read()
