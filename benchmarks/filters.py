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

ITERATIONS = 5


def seconds(job: Callable[[], object], repeat: int) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeat))


def main() -> None:
    # No voxel is empty, so no library can skip any.
    image = np.random.default_rng(0).poisson(50, (130, 130, 121)).astype(np.float32)

    def scipy_and_dipy() -> None:
        nlmeans(ndimage.median_filter(image, 3), 7.0, patch_radius=1, block_radius=2, rician=False)

    def simpleitk() -> None:
        SimpleITK.GradientAnisotropicDiffusion(
            SimpleITK.GetImageFromArray(image), timeStep=0.06, numberOfIterations=ITERATIONS
        )

    races = {
        "non-local means, SciPy + DIPY": (NonlocalMeans(), scipy_and_dipy),
        f"{ITERATIONS} diffusion steps, SimpleITK": (
            AnisotropicDiffusion(iterations=ITERATIONS),
            simpleitk,
        ),
    }
    print(f"{'job, peer':32}{'lowpet s':>10}{'peer s':>10}{'ratio':>8}")
    for name, (transform, peer) in races.items():
        ours = seconds(lambda transform=transform: transform(image[None]), repeat=3)
        theirs = seconds(peer, repeat=2)
        print(f"{name:32}{ours:10.2f}{theirs:10.2f}{theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
