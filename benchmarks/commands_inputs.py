"""Make the simulated inputs of `commands.py` in the working directory: 9 GB in all.

Each argument, KIND-TIMES, is a folder to make at so many times the usual size.
"""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import decimation
import numpy as np
from commands_cases import (
    GATE_EVENTS,
    LIST_MODE_MB,
    PROMPTS,
    RUNS,
    SLICES,
    schedule,
    training_settings,
)
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle
from lowpet_data.cohort import Scan, read_cohort, write_cohort
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.outputs import staged
from lowpet_data.volume import Volume

TOTAL_BODY, TOTAL_BODY_VOXEL_MM = (440, 440, 645), 1.65
SIMULATIONS = {"mouse": {"beds": 3, "counts": 60e6}, "torso": {}, "nu4": {}}


def simulated(phantom: str) -> dict[str, Volume]:
    """The low dose, the full dose, the mask and the lesions of one subject."""
    if not (folder := Path("simulated", phantom)).exists():
        lowpet.simulate(
            folder, phantom=[phantom], cohort=True, realizations=1, **SIMULATIONS[phantom]
        )
    pair = read_cohort(folder).pairs()[0]
    files = {"low": pair.low.image, "full": pair.full.image, "mask": pair.low.mask}
    files["lesions"] = pair.low.lesions
    return {name: read_volume(file) for name, file in files.items() if file}


def zoomed(volume: Volume, factors: np.ndarray) -> Volume:
    data = ndimage.zoom(volume.data, factors, order=1)
    return Volume(data, volume.affine @ np.diag([*1 / factors, 1]), volume.units)


def series(folder: Path, times: int) -> None:
    from dicom_reading import make_series

    make_series(folder, (256, 256, SLICES * times))


def pacs(folder: Path, times: int) -> None:
    """Each mouse's CT, uncorrected PET and PET, all in one folder."""
    import pydicom

    source = write_volume(simulated("mouse")["low"], folder / "source.dcm")
    kinds = [{"Modality": "CT"}, {"CorrectedImage": ["DECY"]}, {"CorrectedImage": ["DECY", "ATTN"]}]
    uids = [pydicom.uid.generate_uid() for _ in kinds * times]
    for file in source.iterdir():
        dataset = pydicom.dcmread(file)
        for number, (uid, kind) in enumerate(zip(uids, kinds * times, strict=True), start=1):
            dataset.update({"SeriesInstanceUID": uid, "SeriesNumber": number, "Modality": "PT"})
            dataset.update({"SOPInstanceUID": pydicom.uid.generate_uid(), **kind})
            dataset.save_as(folder / f"{number}_{file.name}")
    shutil.rmtree(source)


def bids(folder: Path, times: int) -> None:
    (folder / "dataset_description.json").write_text('{"Name": "Mice", "BIDSVersion": "1.10.0"}')
    for number in range(times):
        write_volume(
            simulated("mouse")["low"], folder / f"sub-{number}/pet/sub-{number}_pet.nii.gz"
        )


def nrrd(folder: Path, times: int) -> None:
    import SimpleITK

    image = SimpleITK.ReadImage(make(f"long-{times}") / "low.nii")
    SimpleITK.WriteImage(image, folder / "image.nrrd")


def gate(folder: Path, times: int) -> None:
    """With as many branches of numbers and of text as GATE writes by default."""
    import uproot

    rng, events = np.random.default_rng(0), GATE_EVENTS * times
    columns = {"time1": np.linspace(0, 60, events)}
    for side in "12":
        levels = ("rsectorID", "moduleID", "submoduleID", "crystalID")
        columns |= {name + side: rng.integers(0, 8, events, np.int32) for name in levels}
        columns |= {f"value{n}_{side}": rng.random(events, np.float32) for n in range(18)}
        texts = ("comptVolName", "RayleighVolName")
        columns |= {name + side: rng.choice(["NULL", "phantom_phys"], events) for name in texts}
    kinds = {name: "string" if c.dtype.kind == "U" else c.dtype for name, c in columns.items()}
    with uproot.recreate(folder / "scan.root") as file:
        file.mktree("Coincidences", kinds).extend(columns)


def raw(folder: Path, times: int) -> None:
    lowpet.simulate(folder, counts=PROMPTS * times, overwrite=True)


def long(folder: Path, times: int) -> None:
    for name, volume in simulated("mouse").items():
        copies = [volume.data] * times
        if name == "lesions":
            copies = [each + (each > 0) * each.max() * n for n, each in enumerate(copies)]
        write_volume(replace(volume, data=np.concatenate(copies, 2)), folder / f"{name}.nii")


def nu4(folder: Path, times: int) -> None:
    image = zoomed(simulated("nu4")["full"], np.full(3, times ** (1 / 3)))
    write_volume(image, folder / "image.nii")


def mice(folder: Path, times: int) -> None:
    for number in range(times):
        write_volume(simulated("mouse")["low"], folder / f"mouse{number}.nii")


def slab(folder: Path, times: int) -> None:
    low = simulated("mouse")["low"]
    data = np.tile(low.data[41:89, 41:89, 52:68], times)
    write_volume(replace(low, data=data), folder / "image.nii")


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
        regions = {name: files[name] for name in ("mask", "lesions")}
        scans += [
            Scan(subject=f"mouse{number}", image=files[name], fraction=share, **regions)
            for name, share in {"full": 1, "low": 0.2}.items()
        ]
    write_cohort(scans, folder)


def overlay(folder: Path, times: int) -> None:
    (folder / "monai.json").write_text(json.dumps(training_settings(times)))


def kinetic(folder: Path, times: int) -> None:
    lowpet.simulate(folder, frames=schedule(times), overwrite=True)


def dynamic(folder: Path, times: int) -> None:
    subject = make(f"kinetic-{times}") / "mouse-0-001"
    lowpet.reconstruct(subject, folder / "image.nii", frames=schedule(times))


def frames(folder: Path, times: int) -> None:
    """Static scans, each cut into ten frames."""
    if not (image := Path("simulated", "frames.nii")).exists():
        lowpet.simulate("simulated/static", beds=1, overwrite=True)
        lowpet.reconstruct("simulated/static/mouse-0-001", image, frames="10x60")
    for number in range(times):
        lowpet.convert(image, folder / f"mouse{number}.nii")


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


def told(folder: Path, times: int) -> None:
    """`nle_orsnet` after one step on a cohort with counts, from which it learns their scale."""
    simulated("mouse")
    settings = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 1}
    lowpet.train("nle_orsnet", "simulated/mouse", folder, overlay=settings, tracking=False)


def store(folder: Path, times: int) -> None:
    from lowpet.tracking import start_run

    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/runs.db"
    for number in range(RUNS * times):
        with start_run(f"study {number}", kind="study") as run:
            run.log_metrics({"nrmse": 0.1})


MAKERS = [
    *(series, pacs, bids, nrrd, gate, raw, long, nu4, mice, slab, cohort, overlay),
    *(kinetic, dynamic, frames, body, noise, bundle, told, store),
]


def make(name: str) -> Path:
    kind, times = name.split("-")
    if not Path(name).exists():
        with staged(Path(name), overwrite=False) as folder:
            folder.mkdir()
            if kind in decimation.FORMATS:
                decimation.FORMATS[kind](folder, LIST_MODE_MB * int(times) * 10**6)
            else:
                next(maker for maker in MAKERS if maker.__name__ == kind)(folder, int(times))
    return Path(name)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        make(wanted)
