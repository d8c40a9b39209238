"""Time the edge-preserving filters beside other libraries', on a 130 x 130 x 121 volume.

Needs `pip install dipy SimpleITK`.
"""

import timeit
from collections.abc import Callable

import numpy as np
import SimpleITK
from dipy.denoise.nlmeans import nlmeans
from scipy import ndimage

from lowpet.filters import AnisotropicDiffusion, NonlocalMeans


def seconds(job: Callable[[], object], repeat: int) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeat))


def main() -> None:
    # No voxel is empty, so no library can skip any.
    image = np.random.default_rng(0).poisson(50, (130, 130, 121)).astype(np.float32)

    def scipy_and_dipy() -> None:
        nlmeans(ndimage.median_filter(image, 3), 7.0, patch_radius=1, block_radius=2, rician=False)

    def simpleitk(iterations: int) -> float:
        def run() -> None:
            SimpleITK.GradientAnisotropicDiffusion(
                SimpleITK.GetImageFromArray(image), timeStep=0.06, numberOfIterations=iterations
            )

        return seconds(run, repeat=2)

    def ours(transform: Callable[[np.ndarray], object]) -> float:
        return seconds(lambda: transform(image[None]), repeat=3)

    few, many = (
        np.array([ours(AnisotropicDiffusion(iterations=count)), simpleitk(count)])
        for count in (2, 10)
    )
    rows = {
        "non-local means; SciPy + DIPY": (ours(NonlocalMeans()), seconds(scipy_and_dipy, repeat=2)),
        "diffusion, 2 iterations; SimpleITK": few,
        "diffusion, 10 iterations": many,
        "diffusion, each further iteration": (many - few) / 8,
    }
    print(f"{'job; peer':36}{'lowpet s':>10}{'peer s':>10}{'ratio':>8}")
    for name, (own, peer) in rows.items():
        print(f"{name:36}{own:10.3f}{peer:10.3f}{peer / own:8.1f}")


if __name__ == "__main__":
    main()
