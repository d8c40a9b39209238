"""The PET-BIDS sidecar files of a NIfTI image."""

import glob
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import stem
from lowpet_data.formats.sidecar_fields import KEYS, Fields, describing
from lowpet_data.text.json_files import write_json
from lowpet_data.volume import Volume

# A key typed in another case or with spaces would be passed over, and its default taken.
_SPELLINGS = {key.lower().removesuffix("s"): key for key in KEYS}


def sidecar_path(image: Path) -> Path:
    return image.with_name(stem(image) + ".json")


def read_sidecar(image: Path) -> Fields:
    """The fields of the image's sidecar and of those that it inherits; the nearest one counts."""
    return _merged(sidecar_files(image))


def sidecar_files(image: Path) -> list[Path]:
    """The JSON files that apply to an image by BIDS' inheritance principle, the nearest last."""
    own = sidecar_path(image)
    *entities, suffix = stem(image).split("_")
    files = []
    for folder in (levels := _levels(image)):
        named = {file: file.stem.split("_") for file in folder.glob(f"*{glob.escape(suffix)}.json")}
        level = [
            file
            for file, (*theirs, ending) in sorted(named.items(), key=lambda item: len(item[1]))
            if ending == suffix and set(theirs) <= set(entities)
        ]
        for wider, narrower in itertools.pairwise(level):
            if not set(named[wider]) < set(named[narrower]):
                raise InputError(
                    f"both {wider} and {narrower.name} apply to it, which BIDS forbids: merge them"
                )
        files += [file for file in level if file.name != own.name or folder != levels[-1]]
    return [file for file in (*files, own) if file.is_file()]


def _levels(image: Path) -> list[Path]:
    """The folders from the root of the image's BIDS data set down; none outside a subject."""
    # Not resolved, since DataLad's images are links into a store.
    folders = list(Path(os.path.abspath(image)).parents)  # noqa: PTH100
    for depth, (subject, root) in enumerate(itertools.pairwise(folders[:4])):
        if subject.name.startswith("sub-") and image.name.startswith(f"{subject.name}_"):
            is_root = (root / "dataset_description.json").is_file()
            return folders[depth + is_root :: -1]
    return []


def _merged(files: list[Path]) -> Fields:
    return {key: value for file in files for key, value in _read_fields(file).items()}


def _read_fields(file: Path) -> Fields:
    """Empty if the file is about something else."""
    try:
        fields = json.loads(file.read_bytes() or b"{}", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"its sidecar {file.name} is not valid JSON: {error}") from error
    if not (isinstance(fields, dict) and any(key[:1].isupper() for key in fields)):
        return {}
    try:
        return _without_repeats([(_spelling(key), value) for key, value in fields.items()])
    except ValueError as error:
        raise InputError(f"in its sidecar {file.name}, {error}") from None


def _spelling(key: str) -> str:
    return _SPELLINGS.get(re.sub(r"[\W_]", "", key).lower().removesuffix("s"), key)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Fields:
    fields: Fields = {}
    for key, value in pairs:
        if key in fields and key in KEYS and fields[key] != value:
            raise ValueError(f"{key} is given twice: keep one")
        fields[key] = value
    return fields


def write_sidecar(volume: Volume, carried: Fields, stand_in: Path, destination: Path) -> None:
    """Copy the source's sidecar; make one for timed frames, or to replace one that would lie."""
    target, files = sidecar_path(destination), sidecar_files(destination)
    existing = _merged(files)
    if not (carried or existing or len(volume.frames) > 1):
        return
    fields = describing(volume, carried, _merged([file for file in files if file != target]))
    if fields == existing and target.is_file():
        return
    if volume.source and target.resolve() == sidecar_path(volume.source.path).resolve() and carried:
        raise InputError(f"{target} is the input's own sidecar: choose another output name")
    write_json(fields, sidecar_path(stand_in))
