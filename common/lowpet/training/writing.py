"""Writing the complete new bundle that training produces."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.engines import Trainer
from torch import nn

from lowpet.bundles.bundle import (
    FORMAT_VERSION,
    PARTS,
    TRAINING_RECORD,
    Bundle,
    open_bundle,
    require_bundle_output,
)
from lowpet.bundles.configs import overridden
from lowpet.bundles.weights import save_weights
from lowpet.tracking.handler import Logbook, logbook
from lowpet.training.dataset import TrainingSet
from lowpet.training.recipe import TrainingRecipe
from lowpet_data.outputs import staged
from lowpet_data.text.json_files import write_json
from lowpet_data.text.switches import is_on


class BundleWriter:
    """At the end, copies the bundle at `bundle_root` to `output_dir` with what training found.

    The new train.json is the one being run, overrides included. The new inference.json gets its
    `network_def` or `filter`, and then the overrides in its item `inference`. `init` names the
    bundle that `network` started from, whose subjects the new one has seen too.
    """

    def __init__(
        self,
        bundle_root: Path | str,
        output_dir: Path | str,
        dataset: TrainingSet,
        network: nn.Module | None = None,
        init: Path | str | None = None,
        overwrite: bool = False,
    ) -> None:
        self.source, self.folder = open_bundle(Path(str(bundle_root))), Path(str(output_dir))
        self.dataset, self.network, self.overwrite = dataset, network, is_on(overwrite)
        require_bundle_output(self.folder, [self.source.folder], overwrite=self.overwrite)
        self.init = open_bundle(init) if init else None
        self.recipe = TrainingRecipe(self.source)
        self._configs = {"train": self.recipe.config, "inference": self.recipe.inference}
        self._origin = {
            "cohort_subjects": len(dataset.subjects),
            "training_images": len(dataset),
            "target": dataset.target,
            "init": self.init.method if self.init else None,
        }

    def attach(self, engine: Trainer) -> None:
        logbook(engine).name = self.folder.resolve().name
        logbook(engine).parameters |= self.recipe.parameters | self._origin
        logbook(engine).record |= self._origin
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _finish(self, engine: Trainer) -> None:
        book = logbook(engine)
        if engine.state.rank == 0:
            book.record |= {"mlflow_run": book.run.id} if book.run else {}
            with staged(self.folder, overwrite=self.overwrite) as folder:
                self._write(Bundle(folder), book)
                if book.run:
                    book.run.log_folder(folder, "bundle")

    def _write(self, bundle: Bundle, book: Logbook) -> None:
        for part in PARTS:
            (bundle.folder / part).mkdir(parents=True)
        for file in self.source.folder.glob("LICENSE*"):
            shutil.copyfile(file, bundle.folder / file.name)
        for file in self.source.folder.glob("configs/*.json"):
            write_json(self.source.config(file.stem), bundle.config_file(file.stem))
        for name, config in self._configs.items():
            file = bundle.config_file(name)
            write_json(overridden(config, book.chosen, file).get(), file)
        write_json(_own_metadata(bundle, book.record), bundle.config_file("metadata"))
        seen = self.init.training.get("subjects", []) if self.init else []
        subjects = sorted({*seen, *self.dataset.fingerprints})
        record = {"format": FORMAT_VERSION, **book.record, "subjects": subjects}
        write_json(record, bundle.folder / TRAINING_RECORD)
        (bundle.folder / "docs" / "README.md").write_text(_model_card(bundle, book.record), "utf-8")
        if self.network is not None:
            save_weights(self.network.state_dict(), bundle.folder)


def _own_metadata(bundle: Bundle, record: Mapping[str, Any]) -> dict[str, Any]:
    source = f"A cohort of {record['cohort_subjects']} subjects; see docs/README.md"
    return {**bundle.config("metadata"), "data_source": source}


def _model_card(bundle: Bundle, record: Mapping[str, Any]) -> str:
    rows = [
        f"| {name.replace('_', ' ')} | {f'{value:.4g}' if isinstance(value, float) else value} |"
        for name, value in record.items()
    ]
    return "\n".join(
        [
            f"# {bundle.method}, trained by lowpet",
            "",
            bundle.config("metadata").get("description", ""),
            "",
            "| Training | |",
            "|---|---|",
            *rows,
            "",
            "The recipe is `configs/train.json`. Validation figures chose this result, so they are "
            "not a test: score it on other subjects with `lowpet compare`. Research use only.",
            "",
        ]
    )
