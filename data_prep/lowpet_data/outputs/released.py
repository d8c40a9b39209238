"""The output folders of version 0.1.0, which have no ledger, known by the names in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class _Layout:
    """Patterns of the files that such a folder always has, of the others, and of its folders."""

    always: tuple[str, ...]
    others: tuple[str, ...] = ()
    folders: Mapping[str, "_Layout"] = field(default_factory=dict)

    def files_in(self, folder: Path) -> Iterator[Path]:
        if all(any(folder.glob(pattern)) for pattern in self.always):
            for pattern in (*self.always, *self.others):
                yield from filter(_is_as_written, folder.glob(pattern))
            for pattern, layout in self.folders.items():
                for inner in folder.glob(pattern):
                    yield from layout.files_in(inner)


_TABLE_HEADER = b"subject,fraction,image,realization,counts,nested,mask,lesions,anatomy,noise_free"
_MAPS = ("truth", "organs", "mu_map", "mask", "lesions", "anatomy", "noise_free")
_DOSES = ("f0.*_r[0-9].nii", "f0.*_r[0-9][0-9].nii", *(f"{name}.nii" for name in _MAPS))
_FIGURES = ("subjects", "gain", "images", "differences", "histograms", "methods/*/images")
_SUBJECT = "*-[0-9]*-[0-9][0-9][0-9]"

_BUNDLE = _Layout(
    ("configs/metadata.json", "configs/inference.json", "models/training.json"),
    (
        *(f"configs/{name}.json" for name in ("train", "evaluate", "paper")),
        *("models/model.pt", "docs/README.md", "LICENSE"),
    ),
)
_STUDY = _Layout(
    ("report.html", "metrics.csv", "summary.csv"),
    (
        *("statistics.csv", "lesions.csv", "noise_bins.csv", "figures/error_against_dose.png"),
        *(f"figures/{kind}_[0-9]*pct.png" for kind in _FIGURES),
    ),
    {"folds/fold_[0-9]*/*": _BUNDLE},
)
_PREPARED_SUBJECT = _Layout(("prepared.json",), ("full.nii", *_DOSES))
_PREPARED = _Layout(
    ("patches.csv", "noise_bins.json"), ("cohort.csv", "noise_bins.png"), {"*": _PREPARED_SUBJECT}
)
_SIMULATED_IMAGES = _Layout(
    (f"{_SUBJECT}/simulation.json",),
    ("cohort.csv",),
    {_SUBJECT: _Layout(("simulation.json",), ("full.nii", *_DOSES))},
)
_SIMULATED_BEDS = _Layout(
    ("subject.json", "efficiencies.npy"),
    (
        *(f"bed{number}.l{end}" for number in ("[0-9]", "[0-9][0-9]") for end in ("", ".hdr")),
        *(f"{name}.nii.gz" for name in _MAPS),
        "*.json",
    ),
)
_SIMULATED_LISTMODE = _Layout((), (), {_SUBJECT: _SIMULATED_BEDS})
_DEMO = _Layout(
    ("report.html", "training/cohort.csv", "unseen/cohort.csv"),
    (),
    {"listmode": _SIMULATED_LISTMODE, "cohort": _PREPARED, "trained/*": _BUNDLE},
)
_EXPORT = _Layout(("model.ts", "*.zip"), ("model.onnx",))
_NEMA = _Layout(("nema.json", "regions.png"))
_LAYOUTS = (
    *(_BUNDLE, _STUDY, _PREPARED, _PREPARED_SUBJECT, _SIMULATED_IMAGES, _SIMULATED_LISTMODE),
    *(_DEMO, _EXPORT, _NEMA),
)


def released_files(folder: Path) -> Iterator[Path]:
    for layout in _LAYOUTS:
        yield from layout.files_in(folder)


def _is_as_written(file: Path) -> bool:
    """A spreadsheet drops the table's quotes, and a subject's record names its own files."""
    if file.name == "cohort.csv":
        header, *rows = file.read_bytes().splitlines() or [b""]
        return header == _TABLE_HEADER and all(row.startswith(b'"') for row in rows)
    record = file.with_name("prepared.json" if file.suffix == ".nii" else "subject.json")
    if file.suffix in (".nii", ".json") and file != record and record.is_file():
        return f'"{file.name}"'.encode() in record.read_bytes()
    return True
