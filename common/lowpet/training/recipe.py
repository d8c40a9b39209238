"""Running a bundle's train.json, and knowing what is being run."""

import json
import logging
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from lowpet.bundles import Bundle
from lowpet.bundles.configs import overridden
from lowpet.tracking.handler import RunHandler, logbook
from lowpet_data.errors import InputError

# These belong to one run, and a path can name a patient.
_NOT_KEPT = ("bundle_root", "dataset_dir", "output_dir", "overwrite", "init", "inference")
_LOGGED = ("seed", "minutes", "epochs", "steps_per_epoch", "batch_size", "patch_size")


def run_recipe(
    bundle: Bundle,
    table: Path,
    out: Path,
    settings: Mapping[str, Any],
    *,
    start: Bundle | None,
    run_name: str | None,
    overwrite: bool,
) -> dict[str, Any]:
    """Train into `out` and return its record. Without a `run_name`, MLflow is not used."""
    overrides = {**settings, "dataset_dir": table, "output_dir": out, "overwrite": overwrite}
    if start:
        overrides["init"] = start.folder
    if "initialize" in bundle.config("train"):
        bundle.build("train", "initialize", overrides)
    trainer = bundle.build("train", "train#trainer", overrides)
    if run_name:
        logbook(trainer).name = run_name
        RunHandler(bundle.method, "train").attach(trainer)
    trainer.logger.setLevel(logging.CRITICAL)  # it would print each error a second time
    trainer.run()
    return logbook(trainer).record


class TrainingRecipe:
    """The train.json that MONAI is building, with whatever was laid over the one in `source`.

    config: that train.json, to be kept in the new bundle.
    inference: the inference.json that goes with it.
    parameters: its main settings, as MLflow shows them.
    """

    def __init__(self, source: Bundle) -> None:
        self._parser = parser = _calling_parser()
        config, original = _copy(parser.get()), source.config("train")
        self.config = {
            key: original[key] if key in _NOT_KEPT and key in original and value else value
            for key, value in config.items()
            if key not in ("_meta_", "save_execute_config")
        }
        handlers = self.config["train"]["handlers"]
        if isinstance(handlers, list):  # MONAI's --tracking adds one
            handlers[:] = [each for each in handlers if "RunHandler" not in repr(each)]

        inference = source.config("inference")
        items = {k: self._resolved(k) for k in ("network_def", "filter") if k in config}
        # An image's history must not pass these weights off as the shipped ones.
        items["method#name"] = f"{source.method} (retrained)"
        items |= config.get("inference", {})
        self.inference = overridden(inference, items, source.config_file("inference")).get()

        self.parameters = {k: self._resolved(k) for k in (*_LOGGED, "learning_rate") if k in config}
        for name, item in config.items():
            if isinstance(item, dict) and "_target_" in item:
                self.parameters |= {
                    f"{name.removesuffix('_def')}.{key.strip('_')}": value
                    for key, value in item.items()
                    if not str(value).startswith(("@", "$"))
                }

    def _resolved(self, item: str) -> Any:
        """The item without its references to others, which inference.json may not have."""
        value = self._parser[item]
        if isinstance(value, dict):
            return {key: self._resolved(f"{item}::{key}") for key in value}
        if isinstance(value, list):
            return [self._resolved(f"{item}::{n}") for n in range(len(value))]
        if str(value).startswith("@"):
            return self._resolved(value[1:])
        if str(value).startswith("$") and "@" in value:
            return _copy(self._parser.get_parsed_content(item))
        return value


def _calling_parser() -> ConfigParser:
    # MONAI shows a component its own arguments and nothing else, and under `monai.bundle run` only
    # the parser knows the overrides. Without them, the new bundle would not fit its weights.
    for frame, _ in traceback.walk_stack(None):
        if isinstance(parser := frame.f_locals.get("self"), ConfigParser):
            return parser
    raise InputError("a BundleWriter must be built from a bundle's train.json")


def _copy(config: Any) -> Any:
    return json.loads(json.dumps(config, default=str))
