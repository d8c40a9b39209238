"""NRMSE, PSNR, SSIM and NCC inside the body: lowpet beside scikit-image, on one core each."""

import timeit

import numpy as np
from skimage import measure, metrics

from lowpet.metrics import score


def by_scikit_image(image: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    values, truth = image[mask], reference[mask]
    peak = truth.max()
    _, ssim = metrics.structural_similarity(reference, image, data_range=peak, full=True)
    return {
        "nrmse": metrics.normalized_root_mse(truth, values),
        "psnr": metrics.peak_signal_noise_ratio(truth, values, data_range=peak),
        "ssim": ssim[mask].mean(),
        "ncc": measure.pearson_corr_coeff(values, truth)[0],
    }


def row(name: str, shape: tuple[int, int, int], body_width: float) -> str:
    rng = np.random.default_rng(0)
    x, y, _ = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    mask = np.hypot(x, y) < body_width
    reference = np.float32(mask * rng.gamma(20, size=shape))
    arrays = np.float32(reference * rng.normal(1, 0.2, shape)), reference, mask
    ours, theirs = score(*arrays), by_scikit_image(*arrays)
    gap = max(abs(ours[metric] / theirs[metric] - 1) for metric in ours)
    ours_s = min(timeit.repeat(lambda: score(*arrays), number=1, repeat=3))
    theirs_s = min(timeit.repeat(lambda: by_scikit_image(*arrays), number=1, repeat=3))
    return f"| {name} | {ours_s:.3f} | {theirs_s:.3f} | {theirs_s / ours_s:.1f}x | {gap:.0e} |"


if __name__ == "__main__":
    print("| Scan | lowpet, s | scikit-image, s | Faster by | Largest relative gap |")
    print("|---|---|---|---|---|")
    print(row("mouse, 130 x 130 x 121", (130, 130, 121), 0.4))
    print(row("the same, every voxel in the mask", (130, 130, 121), 2))
    print(row("human, 192 x 192 x 300", (192, 192, 300), 0.7))
