"""Running a bundle's train.json in this process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from lowpet.bundles import Bundle, shipped_path
from lowpet.bundles.configs import overridden
from lowpet_data.text.json_files import read_json


def run_recipe(
    bundle: Bundle,
    table: Path,
    out: Path,
    settings: Mapping[str, Any],
    *,
    start: Bundle | None,
    tracking: bool,
    overwrite: bool,
) -> dict[str, Any]:
    """Train into `out` and return its record. The new recipe keeps `settings`, and no path."""
    recipe = overridden(bundle, "train", settings).get()
    overrides = {**settings, "dataset_dir": table, "output_dir": out, "overwrite": overwrite}
    if start:
        overrides["init"] = start.folder
    if tracking:
        handler = read_json(shipped_path("mlflow") / "tracking.json")["configs"]["trainer"]
        overrides["train#handlers"] = [*recipe["train"]["handlers"], handler]
    torch.manual_seed(recipe["seed"])
    trainer = bundle.build("train", "train#trainer", overrides)
    trainer.writer.recipe = recipe
    trainer.run()
    return trainer.record
