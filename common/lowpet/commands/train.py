"""`lowpet train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet.bundles.bundle import require_bundle_output
from lowpet_data.errors import InputError
from lowpet_data.text.json_files import read_json


def train(
    method: str | Path,
    cohort: Path | str,
    out: Path | str,
    *,
    minutes: float | None = None,
    init: str | Path | None = None,
    overlay: str | Path | Mapping[str, Any] | None = None,
    seed: int = 0,
    tracking: bool = True,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a network, or tune a filter, on a cohort. OUT is a complete new bundle.

    METHOD is a name from `lowpet info` or a bundle's folder. Training uses a GPU if there is one,
    and keeps the weights that do best on a tenth of the subjects. If it is killed, the same command
    goes on from its last checkpoint.

    --minutes      the time budget; by default that of the bundle's train.json
    --init         a bundle whose weights to start from: METHOD itself, to fine-tune it
    --overlay      a JSON file of settings to lay over train.json, or `paper` for the published ones
    --no-tracking  write no MLflow run
    """
    bundle, start = open_bundle(method), open_bundle(init) if init else None
    if not bundle.learns:
        raise InputError(f"{bundle.name} is fitted to each scan: use it with lowpet denoise")
    if minutes is not None and not minutes > 0:
        raise InputError(f"--minutes must be above 0, not {minutes:g}")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}")
    inputs = [Path(cohort), bundle.folder, *([start.folder] if start else [])]
    require_bundle_output(Path(out), inputs, overwrite=overwrite)
    if overlay == "paper" and not bundle.config_file("paper").is_file():
        raise InputError(f"{bundle.name} has no published settings: leave out --overlay paper")
    if isinstance(overlay, str | Path):
        overlay = bundle.config("paper") if overlay == "paper" else read_json(Path(overlay))
    settings = {**(overlay or {}), "seed": seed} | ({"minutes": minutes} if minutes else {})

    from lowpet_data.cohort import read_cohort

    table = read_cohort(Path(cohort)).table

    from lowpet.training.recipe import run_recipe

    run_name = Path(out).resolve().name if tracking else None
    record = run_recipe(
        bundle, table, Path(out), settings, start=start, run_name=run_name, overwrite=overwrite
    )
    return {"bundle": Path(out), **record}
