"""Time the noise level and lumpiness of 32^3 patches, beside scikit-image's Otsu threshold."""

import timeit

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from lowpet_data.noise_levels import measure_patches, patch_corners


def main() -> None:
    rng = np.random.default_rng(0)
    activity = np.exp(20 * ndimage.gaussian_filter(rng.normal(size=(128, 128, 128)), 4))
    image = rng.poisson(20 * activity).astype(np.float32)
    corners = patch_corners(np.ones(image.shape, bool), stride=8)

    def with_scikit_image() -> list[tuple[float, float]]:
        smooth, figures = ndimage.gaussian_filter(image, 1.5, truncate=3), []
        for corner in corners:
            window = tuple(slice(start, start + 32) for start in corner)
            above = image[window] > threshold_otsu(image[window])
            background = smooth[window][~above]
            figures.append(
                (image[window][above].mean() ** -0.5, background.std() / background.mean())
            )
        return figures

    ours = min(timeit.repeat(lambda: measure_patches(image, 1, corners), number=1, repeat=3))
    theirs = min(timeit.repeat(with_scikit_image, number=1, repeat=2))
    print(f"{len(corners)} patches: lowpet {ours:.2f} s, scikit-image {theirs:.2f} s")
    print(f"{theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
