"""A bundle on disk: the one definition of a method."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowpet.bundles.migration import migrated
from lowpet_data.errors import InputError
from lowpet_data.outputs import require_new_folder
from lowpet_data.text.json_files import read_json

if TYPE_CHECKING:
    from lowpet.inference.denoiser import Denoiser
    from lowpet_data.cohort import Cohort

PARTS = ("configs", "docs", "models")
WEIGHTS = Path("models", "model.pt")
TRAINING_RECORD = Path("models", "training.json")
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Bundle:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def method(self) -> str:
        """The method's name, which a copied or retrained bundle keeps."""
        return str(self.config("metadata").get("name", self.name))

    @property
    def learns(self) -> bool:
        return self.config_file("train").is_file()

    @property
    def training(self) -> dict[str, Any]:
        """What the bundle was trained or tuned on; empty if it was neither."""
        record = self.folder / TRAINING_RECORD
        return read_json(record) if record.is_file() else {}

    @property
    def checksum(self) -> str:
        """The start of the weights' SHA-256 or, for a method that has none, of its settings'."""
        weights = self.folder / WEIGHTS
        file = weights if weights.is_file() else self.config_file("inference")
        kind = "weights" if file == weights else "settings"
        return f"{kind} sha256:{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"

    def digest(self, *settings: object) -> str:
        """A hash of the configs, the weights and `settings`: all that a result depends on."""
        digest = hashlib.sha256(repr(settings).encode())
        for file in sorted([*self.folder.glob("configs/*.json"), *self.folder.glob("models/*.*")]):
            digest.update(file.read_bytes())
        return digest.hexdigest()

    def config_file(self, name: str) -> Path:
        return self.folder / "configs" / f"{name}.json"

    def config(self, name: str) -> dict[str, Any]:
        """A config in today's format, whichever it was written in."""

        def shipped(method: str) -> dict[str, Any]:
            return read_json(Bundle(shipped_path("bundles") / method).config_file(name))

        return migrated(name, read_json(self.config_file(name)), shipped)

    def build(
        self, config: str, item: str | tuple[str, ...], overrides: Mapping[str, Any] | None = None
    ) -> Any:
        """Build one item of a config, or a list of several.

        Pass users' paths as `Path`: MONAI interprets strings.
        """
        from lowpet.bundles.configs import build_item, overridden

        file, settings = self.config_file(config), {"bundle_root": self.folder, **(overrides or {})}
        parser = overridden(self.config(config), settings, file)
        parser.read_meta(self.config("metadata"))
        if isinstance(item, str):
            return build_item(parser, item, file)
        return [build_item(parser, each, file) for each in item]

    def counts_setting(self, counts_per_unit: float | None) -> dict[str, float]:
        """The override that gives a method this option. One that has no use for it refuses."""
        if counts_per_unit is None:
            return {}
        if "counts_per_unit" not in self.config("inference"):
            raise InputError(
                f"{self.name} finds the noise level itself: leave out --counts-per-unit, which is "
                "for nle_orsnet and for bundles trained from its present recipe"
            )
        return {"counts_per_unit": counts_per_unit}

    def denoiser(self, overrides: Mapping[str, Any] | None = None) -> "Denoiser":
        """The method, ready to call on a `Volume`."""
        from lowpet.inference.denoiser import Denoiser

        def build(items: tuple[str, ...], datalist: object) -> list[Any]:
            return self.build("inference", items, {**(overrides or {}), "datalist": datalist})

        return Denoiser(build)

    def trained_on(self, cohort: "Cohort") -> list[str]:
        """The cohort's subjects that this bundle saw in training or tuning, under any name."""
        from lowpet.bundles.fingerprints import Fingerprinter
        from lowpet_data.formats import read_volume

        seen = self.training.get("subjects", ())
        references = [scan for scan in cohort.scans if seen and scan.fraction == 1]
        return [s.subject for s in references if Fingerprinter(read_volume(s.image)).is_among(seen)]

    def describe(self) -> dict[str, Any]:
        metadata, training = self.config("metadata"), self.training
        if training:
            training["subjects"] = len(training.get("subjects", ()))
        return {
            "method": self.method,
            "version": metadata.get("version"),
            "description": metadata.get("description"),
            "folder": self.folder,
            "configs": sorted(file.name for file in (self.folder / "configs").glob("*.json")),
            "weights": (self.folder / WEIGHTS).is_file(),
            "checksum": self.checksum if self.config_file("inference").is_file() else None,
            "training": training,
        }


def shipped_path(name: str) -> Path:
    """The folder `bundles` or `mlflow`: inside the package, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / f"_{name}"
    return installed if installed.is_dir() else package.parents[1] / name


def shipped_bundles() -> list[Bundle]:
    return [
        Bundle(folder) for folder in sorted(shipped_path("bundles").iterdir()) if is_bundle(folder)
    ]


def is_bundle(folder: Path) -> bool:
    return (folder / "configs" / "metadata.json").is_file()


def origin(bundle_root: Path | str) -> str:
    """The bundle and its weights, for an image's history. A filter runs without a `bundle_root`."""
    bundle = Bundle(Path(bundle_root).resolve())
    return f"bundle {bundle.name}, {bundle.checksum}" if is_bundle(bundle.folder) else ""


def open_bundle(method: Path | str) -> Bundle:
    """A shipped method by name, or a bundle by its folder.

    Configs are code, so a bare name means the shipped method even beside a folder of that name.
    """
    shipped = {bundle.name: bundle for bundle in shipped_bundles()}
    if isinstance(method, str) and method in shipped:
        return shipped[method]
    folder = Path(str(method))
    if is_bundle(folder):
        bundle = Bundle(folder.resolve())
        if bundle.training.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{folder} was trained by a later lowpet: upgrade lowpet to use it")
        return bundle
    if respelt := shipped.get(str(method).lower().replace("-", "_")):
        return respelt
    if folder.is_file() and folder.suffix == ".zip":
        raise InputError(f"{folder} is a zip: unzip it, and give the folder that it holds")
    if folder.exists():
        raise InputError(f"{folder} is not a bundle: it has no configs/metadata.json")
    raise InputError(f"unknown method '{method}': give a bundle's folder or {', '.join(shipped)}")


def require_bundle_output(out: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse, before the training, an output where the user's own files would be lost."""
    configs = [f"configs/{name}.json" for name in ("metadata", "inference", "train", "evaluate")]
    writes = [*configs, "docs/README.md", TRAINING_RECORD.as_posix(), "LICENSE"]
    require_new_folder(
        out, overwrite=overwrite, inputs=inputs, writes=[*writes, WEIGHTS.as_posix()]
    )
