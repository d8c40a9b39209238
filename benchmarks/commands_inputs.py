"""Make the simulated inputs of `commands.py` in the working directory: 3 GB in all.

Each argument, KIND-TIMES, is a folder to make at so many times the usual size.
"""

import json
import os
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import decimation
import numpy as np
from commands_cases import FRAMES, LIST_MODE_MB, PROMPTS, RUNS, SLICES, training_settings
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle
from lowpet_data.cohort import Scan, read_cohort, write_cohort
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.listmode import BedAcquisition, write_petlink
from lowpet_data.outputs import staged
from lowpet_data.volume import Volume

TOTAL_BODY, TOTAL_BODY_VOXEL_MM = (440, 440, 645), 1.65
SIMULATIONS = {"mouse": {"beds": 3, "counts": 60e6}, "torso": {}, "nu4": {}}


def simulated(phantom: str) -> dict[str, Volume]:
    """The low dose, the full dose and the mask of one subject."""
    if not (folder := Path("simulated", phantom)).exists():
        lowpet.simulate(
            folder, phantom=[phantom], cohort=True, realizations=1, **SIMULATIONS[phantom]
        )
    pair = read_cohort(folder).pairs()[0]
    files = {"low": pair.low.image, "full": pair.full.image, "mask": pair.low.mask}
    return {name: read_volume(file) for name, file in files.items()}


def zoomed(volume: Volume, factors: np.ndarray) -> Volume:
    data = ndimage.zoom(volume.data, factors, order=1)
    return Volume(data, volume.affine @ np.diag([*1 / factors, 1]), volume.units)


def dicom(folder: Path, times: int) -> None:
    from dicom_reading import make_series

    make_series(folder, (256, 256, SLICES * times))


def petlink(folder: Path, times: int) -> None:
    seconds = LIST_MODE_MB * times * 1000 // (4 * decimation.WORDS_PER_MS)
    write_petlink(folder / "scan.l", islice(decimation.words(), seconds), BedAcquisition(seconds))


def raw(folder: Path, times: int) -> None:
    lowpet.simulate(folder, counts=PROMPTS * times, overwrite=True)


def long(folder: Path, times: int) -> None:
    for name, volume in simulated("mouse").items():
        write_volume(replace(volume, data=np.tile(volume.data, times)), folder / f"{name}.nii")


def nu4(folder: Path, times: int) -> None:
    image = zoomed(simulated("nu4")["full"], np.full(3, times ** (1 / 3)))
    write_volume(image, folder / "image.nii")


def mice(folder: Path, times: int) -> None:
    for number in range(times):
        write_volume(simulated("mouse")["low"], folder / f"mouse{number}.nii")


def cohort(folder: Path, times: int) -> None:
    scans = []
    for number in range(times):
        files = {
            # Moved along x, so that no two subjects are the same image.
            name: write_volume(
                replace(volume, data=np.roll(volume.data, number, axis=0)),
                folder / str(number) / f"{name}.nii",
            )
            for name, volume in simulated("mouse").items()
        }
        scans += [
            Scan(subject=f"mouse{number}", image=files[name], fraction=share, mask=files["mask"])
            for name, share in {"full": 1, "low": 0.2}.items()
        ]
    write_cohort(scans, folder)


def overlay(folder: Path, times: int) -> None:
    (folder / "steps.json").write_text(json.dumps(training_settings(times)))


def dynamic(folder: Path, times: int) -> None:
    low = simulated("mouse")["low"]
    frames = np.stack([low.data.T] * FRAMES * times).T
    write_volume(Volume(frames, low.affine, low.units), folder / "image.nii")


def body(folder: Path, times: int) -> None:
    """The torso, mirrored on to the whole length: as wide at the head and legs as at the arms."""
    low = simulated("torso")["low"]
    fine = zoomed(low, np.divide(low.spacing_mm, TOTAL_BODY_VOXEL_MM))
    x, y, z = np.subtract(TOTAL_BODY, fine.data.shape)
    data = np.pad(fine.data, [(0, 0), (0, 0), (0, z)], mode="symmetric")
    data = np.pad(data, [(x // 2, x - x // 2), (y // 2, y - y // 2), (0, 0)])
    write_volume(replace(fine, data=data), folder / "image.nii")


def noise(folder: Path, times: int) -> None:
    data = np.random.default_rng(0).standard_gamma(4, TOTAL_BODY[::-1], np.float32).T
    write_volume(Volume(data, np.diag([*[TOTAL_BODY_VOXEL_MM] * 3, 1])), folder / "image.nii")


def bundle(folder: Path, times: int) -> None:
    """`anydose` with so many times its weights, after one step of training."""
    make("cohort-1")
    usual = open_bundle("anydose").config("train")["network_def"]["widths"]
    widths = [round(width * times**0.5) for width in usual]
    settings = {"network_def#widths": widths, "epochs": 1, "steps_per_epoch": 1}
    lowpet.train("anydose", "cohort-1", folder, overlay=settings, tracking=False)


def store(folder: Path, times: int) -> None:
    from lowpet.tracking import start_run

    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/runs.db"
    for number in range(RUNS * times):
        with start_run(f"study {number}", kind="study") as run:
            run.log_metrics({"nrmse": 0.1})


MAKERS = [
    dicom,
    petlink,
    raw,
    long,
    nu4,
    mice,
    cohort,
    overlay,
    dynamic,
    body,
    noise,
    bundle,
    store,
]


def make(name: str) -> None:
    if Path(name).exists():
        return
    kind, times = name.split("-")
    with staged(Path(name), overwrite=False) as folder:
        folder.mkdir()
        next(maker for maker in MAKERS if maker.__name__ == kind)(folder, int(times))


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        make(wanted)
