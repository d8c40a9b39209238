"""From an image to the figures of whichever phantom it shows."""

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.nema import nu2, nu2_parts, nu4
from lowpet_data.nema.body import Body
from lowpet_data.nema.regions import Analysis
from lowpet_data.volume import Volume, finite_or_zero


def analyse(volume: Volume, *, ratio: float = 4.0, mu_map: Volume | None = None) -> Analysis:
    """The phantom can lie anywhere, at any angle, and mirrored; its size tells which it is.

    `ratio` is NU 2's true ratio of spheres to background. `mu_map`, or a CT, tells NU 4's air
    chamber from its water chamber.
    """
    if volume.frame_count > 1:
        raise InputError(f"it has {volume.frame_count} frames: give a static image")
    data = finite_or_zero(volume.frame(0).astype(np.float32, copy=False))
    body = Body.find(data, volume.affine)
    if body is None:
        raise InputError("it holds no activity")
    volume_ml = body.volume_ml
    if nu4.VOLUME_ML[0] < volume_ml < nu4.VOLUME_ML[1]:
        if rods := nu4.locate(body):
            return nu4.measure(rods, mu_map)
        cause = "it has the size of the NU 4 phantom, but not its five rods and two cold chambers"
    elif nu2_parts.VOLUME_ML[0] < volume_ml < nu2_parts.VOLUME_ML[1]:
        if spheres := nu2_parts.locate(body):
            return nu2.measure(spheres, ratio)
        cause = "it has the size of the NU 2 phantom, but not its body and six spheres"
    else:
        cause = f"the activity fills {volume_ml:.4g} mL, but NU 4 holds 20 and NU 2 about 9,700"
    raise InputError(
        f"no NEMA phantom found: {cause}. Check the voxel size, and that all of it is in the image"
    )
