"""`lowpet denoise`."""

from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError


def denoise(
    scans: Path | str,
    out: Path | str,
    *,
    method: str | Path = "anydose",
    anatomy: Path | str | None = None,
    strength: float = 1.0,
    uncertainty: bool = False,
    qc: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Denoise an image, a DICOM series, or every scan in a folder tree.

    The result has the input's grid, units and timing; each frame is denoised at its own noise
    level. OUT's ending picks the format, and with none it is the input's. A tree keeps its names,
    and a bad scan in it is listed under `failures` while the others go on. If a tree's run is
    killed, the same command resumes it.

    --method       a name from `lowpet info`, or a bundle's folder
    --anatomy      a CT or MR of the scan, for deep_image_prior
    --strength     from 0 (the input) to 1 (fully denoised)
    --uncertainty  also write each voxel's standard deviation, as OUT_sd
    --qc           also write a picture of before, after and the difference, as OUT_qc.png
    """
    if not 0 <= strength <= 1:
        raise InputError(f"--strength must be from 0 to 1, not {strength:g}")
    bundle = open_bundle(method)

    from lowpet.inference.scans import ScanJobs

    identity = bundle.digest(Path(scans).resolve(), strength, uncertainty, qc)
    jobs = ScanJobs(scans, out, uncertainty, qc, overwrite, identity=identity)
    settings = {"dataset": jobs, "anatomy": anatomy and Path(anatomy), "strength": strength}
    return bundle.build("inference", "evaluator", settings).denoise_all()
