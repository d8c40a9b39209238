"""A cohort, bundles and an MLflow store that version 0.1.0 made, in released.tar.xz.

To make the archive again, run this file in an empty folder, with that version's `common`,
`data_prep` and `tests` on PYTHONPATH.
"""

import json
import tarfile
from pathlib import Path

import lowpet
from lowpet.tracking import start_run
from support.cohorts import blob_cohort

ARCHIVE = Path(__file__).with_suffix(".tar.xz")
_BRIEF = {"network_def#widths": [4, 4], "patch_size": [8, 8, 3], "epochs": 1, "steps_per_epoch": 3}
OVERLAYS = {
    "runet_25d": {
        **_BRIEF,
        "loss": {"_target_": "torch.nn.MSELoss"},
        "train#trainer#validation_batches": 2,
        "train#trainer#freeze_norms_after": 0.5,
    },
    "pt_wgan": {
        **_BRIEF,
        "init": None,
        "critic#widths": [4],
        "critic#dense": 4,
        "train#trainer#step#mae_weight": 7,
    },
    "gaussian": {"train#trainer#ranges": {"sigma_voxels": [0.3, 0.9]}},
}


def unpacked(folder):
    with tarfile.open(ARCHIVE) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def _make():
    blob_cohort(Path("cohort"), 2, noise_free=False)
    for method, overlay in OVERLAYS.items():
        lowpet.train(method, "cohort", method, overlay=overlay)
        lowpet.denoise("cohort/blob0_low.nii", f"{method}.nii", method=Path(method))
    errors = {m: lowpet.evaluate(f"{m}.nii", "cohort/blob0_full.nii")["nrmse"] for m in OVERLAYS}
    Path("nrmse.json").write_text(json.dumps(errors))
    with start_run("compare", kind="study") as run:
        run.log_file(Path("nrmse.json"))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ("cohort", "mlflow", "nrmse.json", *OVERLAYS):
            archive.add(name)


if __name__ == "__main__":
    _make()
