"""Time `runet_25d` beside the same network in a plain MONAI script, on a 130 x 130 x 121 mouse.

    python benchmarks/unet.py [COHORT]

Without COHORT, a mouse is simulated first. Both sides are timed after their imports.
"""

import logging
import sys
import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import plain_monai
from ignite.engine import Engine, Events

import lowpet
from lowpet.bundles import open_bundle
from lowpet_data.cohort import read_cohort
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.simulation import simulate_cohort

SHAPE = (130, 130, 121)
STEPS = 60


def time_denoising(scan: Path, work: Path) -> tuple[float, float]:
    """From file to file, loading the weights included."""
    volume = read_volume(scan)
    spare = np.subtract(SHAPE, volume.data.shape)
    margins = np.stack([spare // 2, spare - spare // 2], axis=1)
    # Mirroring adds air and body with their own noise, not zeros that cost nothing.
    data = np.pad(volume.data, margins, mode="symmetric")
    (work / "scans").mkdir()
    file = write_volume(replace(volume, data=data), work / "scans" / "mouse.nii")

    def ours() -> None:
        lowpet.denoise(file, work / "ours.nii", method="runet_25d", overwrite=True)

    def plain() -> None:
        plain_monai.denoise(file.parent, work)

    seconds = [min(timeit.repeat(job, number=1, repeat=2)) for job in (ours, plain)]
    first, second = (read_volume(work / name).data for name in ("ours.nii", "mouse.nii"))
    print(f"The two images differ by {np.linalg.norm(first - second) / np.linalg.norm(first):.1%}.")
    return seconds[0], seconds[1]


def time_training(cohort: Path, work: Path) -> tuple[float, float]:
    """The median time from one step to the next, loading included, with batches of one size."""
    settings = {"dataset_dir": cohort, "output_dir": work / "trained", "device": "cpu"}
    settings |= {"epochs": 1, "steps_per_epoch": STEPS}
    ours = open_bundle("runet_25d").build("train", "train#trainer", settings)
    sampler = ours.data_loader
    pair = read_cohort(cohort).pairs()[0]
    files = [{"image": pair.low.image, "label": pair.full.image}]
    plain = plain_monai.trainer(files, sampler.batch_size, sampler.size[0], STEPS)
    return step_seconds(ours), step_seconds(plain)


def step_seconds(trainer: Engine) -> float:
    clock = []
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: clock.append(time.perf_counter()))
    trainer.run()
    return float(np.median(np.diff(clock)))


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        cohort = Path(sys.argv[1]) if sys.argv[1:] else simulate_cohort(work / "c", realizations=1)
        rows = {
            "denoise": time_denoising(read_cohort(cohort).pairs()[0].low.image, work),
            "training step": time_training(cohort, work),
        }
    print(f"{'job':18}{'lowpet s':>10}{'plain s':>10}{'ratio':>8}")
    for name, (ours, plain) in rows.items():
        print(f"{name:18}{ours:10.3f}{plain:10.3f}{plain / ours:8.1f}")


if __name__ == "__main__":
    main()
