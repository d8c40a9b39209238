"""`lowpet evaluate`."""

from pathlib import Path
from typing import Any


def evaluate(
    image: Path | str,
    reference: Path | str,
    *,
    mask: Path | str | None = None,
    lesions: Path | str | None = None,
    labels: Path | str | None = None,
) -> dict[str, Any]:
    """Score an image against a reference on the same grid and in the same units.

    Gives NRMSE, PSNR in dB, SSIM and NCC inside the body. A dynamic scan gets their means, and a
    row for each frame. Voxels that the reference lacks (NaN) are not scored.

    --mask     an image that is above zero where to score; by default the body in the reference
    --lesions  an image of lesion labels: adds each one's SUVmean, SUVpeak, SUVmax and 41% volume
               in both images, and their biases. In a dynamic scan, also each one's curve
    --labels   an image of any regions, such as organs: adds each one's curve in both images
    """
    from lowpet.metrics.volumes import score_volumes
    from lowpet_data.formats import read_volume

    volumes = read_volume(image), read_volume(reference)
    regions = {"mask": mask, "lesions": lesions, "labels": labels}
    return score_volumes(*volumes, **{k: read_volume(v) for k, v in regions.items() if v})
