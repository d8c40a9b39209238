"""From an image to the figures of whichever phantom it shows."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lowpet_data.errors import InputError
from lowpet_data.nema import nu2, nu2_parts, nu4
from lowpet_data.nema.body import Body
from lowpet_data.nema.regions import Analysis
from lowpet_data.volume import Volume, finite_or_zero

_Placement = nu4.Nu4Placement | nu2_parts.Nu2Placement
_MOST_SHIFT_VOXELS = 1


def analyse(volume: Volume, *, ratio: float = 4.0, mu_map: Volume | None = None) -> Analysis:
    """The phantom can lie anywhere, at any angle, and mirrored; its size tells which it is.

    `ratio` is NU 2's true ratio of spheres to background. `mu_map`, or a CT, tells NU 4's air
    chamber from its water chamber.
    """
    return _measure(_locate(_body(volume)), ratio, mu_map)


def analyse_pair(
    before: Volume, after: Volume, *, ratio: float = 4.0, mu_map: Volume | None = None
) -> tuple[Analysis, Analysis]:
    """Two images of one scan, both measured in the regions that are found in the first."""
    if before.units and after.units and before.units != after.units:
        raise InputError(
            f"it is in {before.units} and {after.name} is in {after.units}: "
            "bring them to one unit with lowpet convert --units"
        )
    first, second = _body(before), _body(after.on_grid_of(before), after.name)
    shift = np.subtract(*(ndimage.center_of_mass(body.mask) for body in (first, second)))
    if np.linalg.norm(shift) > _MOST_SHIFT_VOXELS:
        raise InputError(
            f"the phantom lies elsewhere in {after.name}: give two images of one scan, "
            "or analyse each alone"
        )
    placement = _locate(first)
    carried_over = replace(placement, view=replace(placement.view, data=second.data))
    return _measure(placement, ratio, mu_map), _measure(carried_over, ratio, mu_map)


def _body(volume: Volume, name: str = "it") -> Body:
    if volume.frame_count > 1:
        raise InputError(f"{name} has {volume.frame_count} frames: give a static image")
    data = finite_or_zero(volume.frame(0).astype(np.float32, copy=False))
    if body := Body.find(data, volume.affine):
        return body
    raise InputError(f"{name} holds no activity")


def _locate(body: Body) -> _Placement:
    volume_ml = body.volume_ml
    if nu4.VOLUME_ML[0] < volume_ml < nu4.VOLUME_ML[1]:
        if rods := nu4.locate(body):
            return rods
        cause = "it has the size of the NU 4 phantom, but not its five rods and two cold chambers"
    elif nu2_parts.VOLUME_ML[0] < volume_ml < nu2_parts.VOLUME_ML[1]:
        if spheres := nu2_parts.locate(body):
            return spheres
        cause = "it has the size of the NU 2 phantom, but not its body and six spheres"
    else:
        cause = f"the activity fills {volume_ml:.4g} mL, but NU 4 holds 20 and NU 2 about 9,700"
    raise InputError(
        f"no NEMA phantom found: {cause}. Check the voxel size, and that all of it is in the image"
    )


def _measure(placement: _Placement, ratio: float, mu_map: Volume | None) -> Analysis:
    if isinstance(placement, nu4.Nu4Placement):
        return nu4.measure(placement, mu_map)
    return nu2.measure(placement, ratio)
