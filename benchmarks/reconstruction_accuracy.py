"""How close simulated scans with every effect on come to their true Bq/mL.

Cylinders are measured in their middle, and bodies by their total activity. The human phantoms are
scanned with the least oblique segments only.
"""

from dataclasses import replace

import numpy as np

from lowpet_data.listmode import Shares
from lowpet_data.phantoms import Phantom
from lowpet_data.reconstruction import Settings, reconstruct_scans
from lowpet_data.simulation import SimulationPlan, draw_doses
from lowpet_data.volume import Volume

# The radius and half the length of the region that is measured.
MIDDLES_MM = {"cylinder": (11.25, 38), "large_cylinder": (75, 60)}
BODIES = ("mouse", "torso", "brain")


def middle(volume: Volume, radius_mm: float, half_length_mm: float) -> np.ndarray:
    first, sizes = volume.affine[:3, 3], volume.spacing_mm
    x, y, z = (
        first[axis] + sizes[axis] * at for axis, at in enumerate(np.indices(volume.data.shape))
    )
    return volume.data[(np.hypot(x, y) < radius_mm) & (np.abs(z) < half_length_mm)]


def total_ratio(volume: Volume, phantom: Phantom) -> float:
    """Over the central four fifths of the image's length."""
    z = volume.affine[2, 3] + volume.spacing_mm[2] * np.arange(volume.data.shape[2])
    true_z = phantom.grid.axes_mm[2]
    truth = np.interp(
        z, true_z, phantom.activity.sum(axis=(0, 1)) * np.prod(phantom.grid.voxel_mm[:2])
    )
    found = volume.data.sum(axis=(0, 1)) * np.prod(volume.spacing_mm[:2])
    central = slice(len(z) // 10, -(len(z) // 10))
    return float(found[central].sum() / truth[central].sum())


def main() -> None:
    print(
        f"{'phantom':16}{'attenuation':14}{'full':>8}{'20%':>8}   noise-free voxels, about the mean"
    )
    for name in (*MIDDLES_MM, *BODIES):
        [(subject, protocol)] = SimulationPlan(phantoms=[name], seed=11).scans(as_images=True)
        phantom, expected = subject.scan(protocol)
        drawn = draw_doses(expected.acquisition, [Shares(0.2, 1)], subject.rng("counts"))
        segmenting = replace(expected.corrections, mu_map=None)
        for source, corrections in {
            "mu-map": expected.corrections,
            "segmentation": segmenting,
        }.items():
            volumes, flatness = reconstruct_scans(drawn, Settings(), corrections), ""
            if region := MIDDLES_MM.get(name):
                ratios = [middle(each, *region).mean() / phantom.activity.max() for each in volumes]
                clean = middle(
                    reconstruct_scans(expected.acquisition, Settings(), corrections)[0], *region
                )
                deviations = clean / clean.mean() - 1
                flatness = f"{deviations.min():+.1%} to {deviations.max():+.1%}"
            else:
                ratios = [total_ratio(each, phantom) for each in volumes]
            print(f"{name:16}{source:14}{ratios[0] - 1:+8.1%}{ratios[1] - 1:+8.1%}   {flatness}")


if __name__ == "__main__":
    main()
