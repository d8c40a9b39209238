"""`lowpet denoise`."""

from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError


def denoise(
    scans: Path | str,
    out: str | Path,
    *,
    method: str | Path = "anydose",
    series: str | int | None = None,
    anatomy: Path | str | None = None,
    counts_per_unit: float | None = None,
    strength: float = 1.0,
    joint_frames: bool = True,
    uncertainty: bool = False,
    qc: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Denoise an image, a DICOM series, or every scan in a folder tree.

    The result has the input's grid, units and timing. anydose denoises the frames of a dynamic or
    gated scan together, and with --no-joint-frames one by one, as the other methods do. OUT's
    ending picks the format, and with none it is the input's. An OUT that ends in / is a folder to
    write into.

    A tree keeps its names, and a BIDS data set gives a derivative. CT, MR, uncorrected PET, masks
    and earlier results are listed under `skipped`. A bad scan is listed under `failures` while the
    others go on. If a tree's run is killed, the same command resumes it.

    --method           a name from `lowpet info`, or a bundle's folder
    --series           only the DICOM series of this number or description; see `lowpet info`
    --anatomy          a CT or MR of the scan, for deep_image_prior
    --counts-per-unit  for nle_orsnet: the scan's detected events over the sum of its voxels
    --strength         from 0 (the input) to 1 (fully denoised)
    --uncertainty      also write each voxel's standard deviation, as OUT_sd
    --qc               also write a picture of before, after and the difference, as OUT_qc.png
    """
    if not 0 <= strength <= 1:
        raise InputError(f"--strength must be from 0 to 1, not {strength:g}")
    bundle = open_bundle(method)
    settings: dict[str, Any] = bundle.counts_setting(counts_per_unit)
    settings |= {} if joint_frames else {"joint_frames": False}

    from lowpet.inference.scans import ScanJobs

    jobs = ScanJobs(
        scans,
        out,
        uncertainty,
        qc,
        overwrite,
        identity=bundle.digest(strength, str(anatomy), settings),
        series=None if series is None else str(series),
    )

    from lowpet.inference.files import ScanBatch

    denoiser = bundle.denoiser(settings)
    batch = ScanBatch(denoiser.method, jobs, anatomy, strength)
    denoiser.run(batch)
    return batch.summary()
