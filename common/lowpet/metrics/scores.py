"""NRMSE, PSNR, SSIM and NCC inside a mask, as Amirrashedi et al. 2021 define them."""

import math

import numpy as np

from lowpet.metrics.ssim import REACH, mean_ssim
from lowpet_data.body import body_mask
from lowpet_data.boxes import bounding_box
from lowpet_data.errors import InputError

HIGHER_IS_BETTER = {"nrmse": False, "psnr": True, "ssim": True, "ncc": True}


def score(
    image: np.ndarray, reference: np.ndarray, mask: np.ndarray | None = None
) -> dict[str, float]:
    """Score a 3D image against its reference inside `mask`, by default the reference's body.

    nrmse: the RMS error over the reference's RMS.
    psnr: 20 log10(peak / RMS error) in dB, the peak being the reference's maximum in the mask.
    ssim: the mean of the local structural similarity, with that peak as the range.
    ncc: Pearson's correlation; NaN if either image is constant.
    """
    image, reference, mask = _cropped(image, reference, mask)
    values, truth, peak = _inside(image, reference, mask)
    error = _rms(values - truth)
    return {
        "nrmse": error / _rms(truth),
        "psnr": -20 * math.log10(error) if error else math.inf,
        "ssim": mean_ssim(image, reference, mask, peak),
        "ncc": _correlation(values, truth),
    }


def nrmse(image: np.ndarray, reference: np.ndarray, mask: np.ndarray | None = None) -> float:
    """`score`'s NRMSE alone."""
    values, truth, _ = _inside(*_cropped(image, reference, mask))
    return _rms(values - truth) / _rms(truth)


def _cropped(
    image: np.ndarray, reference: np.ndarray, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shapes = [array.shape for array in (image, reference, mask) if array is not None]
    if len(set(shapes)) > 1 or reference.ndim != 3:
        raise InputError(f"expected 3D arrays of one shape, found {', '.join(map(str, shapes))}")
    mask = body_mask(reference) if mask is None else mask.astype(bool, copy=False)
    if not mask.any():
        raise InputError("there is nothing to score: the mask or the reference is empty")
    if reference.flags.f_contiguous:
        # No score depends on the axis order, so follow the memory's.
        image, reference, mask = image.T, reference.T, mask.T
    box = bounding_box(mask, REACH)
    return image[box], reference[box], np.ascontiguousarray(mask[box])


def _inside(
    image: np.ndarray, reference: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Both images' values in units of the reference's peak, whose squares fit float32; the peak."""
    values, truth = image[mask], reference[mask]
    if not (peak := float(truth.max())) > 0:
        raise InputError("there is nothing to score: the reference has no activity in the mask")
    return values / peak, truth / peak, peak


def _rms(values: np.ndarray) -> float:
    # NumPy's sum, unlike BLAS's, is pairwise and does not depend on the number of threads.
    return math.sqrt(np.square(values).mean())


def _correlation(values: np.ndarray, truth: np.ndarray) -> float:
    if np.ptp(values) == 0 or np.ptp(truth) == 0:
        return math.nan
    values, truth = values - values.mean(), truth - truth.mean()
    return float((values * truth).mean()) / (_rms(values) * _rms(truth))
