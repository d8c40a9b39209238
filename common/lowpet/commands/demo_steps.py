"""The demo: from simulated list mode to a comparison, through the public commands."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lowpet
from lowpet.bundles import Bundle, open_bundle
from lowpet_data.cohort import read_cohort, write_cohort
from lowpet_data.text.json_files import write_json

log = logging.getLogger(__name__)

# No shipped bundle was trained on this seed's mice.
MICE: dict[str, Any] = {"subjects": 4, "counts": 40e6, "seed": 7001}
DOSES: dict[str, Any] = {"fractions": (0.2,), "realizations": 2}
# Two levels where the paper has four, and a target without noise: it learns in under a minute.
SMALL_NETWORK = {
    "network_def#widths": [16, 32],
    "patch_size": [24, 24, 3],
    "batch_size": 16,
    "learning_rate": 4e-3,
    "train#dataset#target": "independent",
}
SMALL_DESCRIPTION = (
    "The demo's small U-Net, of two levels, trained for {minutes:g} min. It shows the steps, and "
    "is far weaker than the shipped runet_25d."
)


def demonstrate(folder: Path, *, minutes: float, tracking: bool) -> dict[str, Any]:
    """Fill `folder` with each step's output, and return the ranking."""
    log.info("1/5 Simulating list-mode scans of %d mice", MICE["subjects"])
    lowpet.simulate(folder / "listmode", **MICE)

    log.info("2/5 Splitting off low doses, and reconstructing")
    lowpet.prepare(folder / "listmode", folder / "cohort", **DOSES)
    cohort = read_cohort(folder / "cohort")
    for name, subjects in {"training": cohort.subjects[1:], "unseen": cohort.subjects[:1]}.items():
        (folder / name).mkdir()
        write_cohort(cohort.subset(subjects).scans, folder / name)
    # One mouse's list mode is enough to try the commands on, and each takes 170 MB.
    for subject in cohort.subjects[1:]:
        shutil.rmtree(folder / "listmode" / subject)

    log.info("3/5 Tuning the Gaussian filter")
    gaussian, network = folder / "trained" / "gaussian", folder / "trained" / "small_unet"
    lowpet.train("gaussian", folder / "training", gaussian, tracking=tracking)

    log.info("4/5 Training a small U-Net from scratch, and validating it on a mouse set aside")
    note = SMALL_DESCRIPTION.format(minutes=minutes)
    with TemporaryDirectory() as scratch:
        recipe = Bundle(Path(scratch))
        shutil.copytree(open_bundle("runet_25d").folder / "configs", recipe.folder / "configs")
        metadata = recipe.config("metadata") | {"description": note}
        write_json(metadata, recipe.config_file("metadata"))
        options: dict[str, Any] = {"minutes": minutes, "overlay": SMALL_NETWORK}
        lowpet.train(recipe.folder, folder / "training", network, tracking=tracking, **options)

    log.info("5/5 Comparing them on the unseen mouse")
    methods: list[str | Path] = [gaussian, network, "anydose"]
    result = lowpet.compare(
        folder / "unseen", folder, methods=methods, tracking=tracking, overwrite=True
    )
    return {key: result[key] for key in ("best", "methods", "cautions")} | {"small_unet": note}
