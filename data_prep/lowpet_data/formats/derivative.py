"""A BIDS data set's PET scans, and the names and JSON files of a derivative made from them."""

import os
import re
from importlib import metadata
from pathlib import Path

from lowpet_data.formats.bids import sidecar_path
from lowpet_data.text.json_files import read_json, write_json

DESCRIPTION_NAME, IGNORE_NAME = "dataset_description.json", ".bidsignore"
_BIDS_VERSION = "1.10.0"
_PET_SCAN = re.compile(r"sub-[^/]+/(ses-[^/]+/)?pet/[^/]+_pet\.nii(\.gz)?")
_NAME = re.compile(r"(?P<entities>.*?)(_desc-(?P<label>[^_]+))?(?P<suffix>_pet\.nii(\.gz)?)")
_SOURCE = "source"


def is_dataset(folder: Path) -> bool:
    return (folder / DESCRIPTION_NAME).is_file() and any(folder.glob("sub-*/"))


def dataset_above(folder: Path) -> Path | None:
    """The data set of which `folder` is a subject, a session or their `pet`."""
    whole = _absolute(folder)
    subjects = [each for each in (whole, *whole.parents)[:3] if each.name.startswith("sub-")]
    return next((each.parent for each in subjects if is_dataset(each.parent)), None)


def is_pet_scan(file: Path, dataset: Path) -> bool:
    return bool(_PET_SCAN.fullmatch(within(file, dataset).as_posix()))


def within(file: Path, dataset: Path) -> Path:
    return _absolute(file).relative_to(_absolute(dataset))


def _absolute(path: Path) -> Path:
    """Not resolved, since DataLad's images are links into a store."""
    return Path(os.path.normpath(path.absolute()))


def described(name: str, label: str) -> str:
    """A `*_pet` file's name with `label` as its `desc` entity, or added to the one that it has."""
    parts = _NAME.fullmatch(name)
    assert parts
    label = parts["label"] + label[0].upper() + label[1:] if parts["label"] else label
    return f"{parts['entities']}_desc-{label}{parts['suffix']}"


def write_description(stand_in: Path, destination: Path, dataset: Path, step: str) -> None:
    """Write into `stand_in` the files at the top of the derivative that `destination` will be."""
    try:
        link = Path(os.path.relpath(dataset.resolve(), destination.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        link = dataset.resolve().as_uri()
    description = {
        "Name": "PET denoised by lowpet",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [
            {"Name": "lowpet", "Version": metadata.version("lowpet"), "Description": step}
        ],
        "SourceDatasets": [{"URL": f"bids:{_SOURCE}:"}],
        "DatasetLinks": {_SOURCE: link},
    }
    stand_in.mkdir(parents=True, exist_ok=True)
    write_json(description, stand_in / DESCRIPTION_NAME)
    (stand_in / IGNORE_NAME).write_text("*_qc.png\n")


def complete_sidecar(image: Path, scan: Path, dataset: Path, steps: tuple[str, ...]) -> None:
    """Add what was done, and to which scan, to the fields that `image` has taken from `scan`."""
    sidecar = sidecar_path(image)
    fields = read_json(sidecar) if sidecar.exists() else {}
    source = f"bids:{_SOURCE}:{within(scan, dataset).as_posix()}"
    added = {"Description": "; ".join(steps), "Sources": [source]}
    write_json({"SkullStripped": False} | fields | added, sidecar)
