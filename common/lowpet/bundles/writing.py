"""Writing the complete new bundle that training produces."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from lowpet.bundles.bundle import (
    FORMAT_VERSION,
    PARTS,
    TRAINING_RECORD,
    Bundle,
    open_bundle,
    require_bundle_output,
)
from lowpet.bundles.weights import save_weights
from lowpet_data.outputs import staged
from lowpet_data.text.json_files import write_json


class BundleWriter:
    """Copies the bundle at `bundle_root` to `output_dir`, with what training found.

    A caller that has overridden train.json sets `recipe` to the result, which replaces that file.
    """

    def __init__(
        self,
        bundle_root: Path | str,
        output_dir: Path | str,
        overwrite: bool = False,
    ) -> None:
        self.source = open_bundle(Path(str(bundle_root)))
        self.folder = Path(str(output_dir)).resolve()
        self.overwrite = overwrite
        self.recipe: dict[str, Any] | None = None
        require_bundle_output(Path(str(output_dir)), [self.source.folder], overwrite=overwrite)

    def write(
        self,
        definitions: Mapping[str, Any],
        record: Mapping[str, Any],
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`definitions` go into the items of those names, in each config that has them.

        One that names its class replaces the item, and any other changes some of its arguments.
        """
        # An image's history must not pass these weights off as the shipped ones.
        definitions = {**definitions, "denoiser": {"name": f"{self.source.method} (retrained)"}}
        with staged(self.folder, overwrite=self.overwrite) as folder:
            bundle = Bundle(folder)
            for part in PARTS:
                (folder / part).mkdir(parents=True)
            for file in [
                *self.source.folder.glob("configs/*.json"),
                *self.source.folder.glob("LICENSE*"),
            ]:
                shutil.copyfile(file, folder / file.relative_to(self.source.folder))
            for name in ("inference", "train"):
                config = bundle.config(name)
                if name == "train" and self.recipe:
                    config = dict(self.recipe)
                for item in definitions.keys() & config.keys():
                    whole = "_target_" in definitions[item]
                    config[item] = {**({} if whole else config[item]), **definitions[item]}
                write_json(config, bundle.config_file(name))
            write_json(_own_metadata(bundle, record), bundle.config_file("metadata"))
            write_json({"format": FORMAT_VERSION, **record}, folder / TRAINING_RECORD)
            (folder / "docs" / "README.md").write_text(_model_card(bundle, record), "utf-8")
            if weights is not None:
                save_weights(weights, folder)


def _own_metadata(bundle: Bundle, record: Mapping[str, Any]) -> dict[str, Any]:
    source = f"A cohort of {record['cohort_subjects']} subjects; see docs/README.md"
    return {**bundle.config("metadata"), "data_source": source}


def _model_card(bundle: Bundle, record: Mapping[str, Any]) -> str:
    rows = [
        f"| {name.replace('_', ' ')} | {f'{value:.4g}' if isinstance(value, float) else value} |"
        for name, value in record.items()
        if name != "subjects"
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
