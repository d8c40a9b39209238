"""A scan's noise, told from its anatomy with no second scan."""

import numpy as np
from scipy import fft, ndimage, signal, special

from lowpet.validation.spheres import ball, means_around
from lowpet_data.errors import InputError

# A cylinder of a sphere's volume, and as long as it is wide, has this share of its diameter.
_CYLINDER = (2 / 3) ** (1 / 3)
# Reconstructions leave up to this much more coarse noise than a product of two spectra has.
_ALLOWANCE = 1.25


class Noise:
    """Anatomy is blurred by the scanner and noise is not, so the finest detail is noise alone.

    `grain` is that detail's local size. It follows the noise from place to place.
    """

    def __init__(
        self, image: np.ndarray, body: np.ndarray, spacing_mm: np.ndarray, fwhm_mm: float
    ) -> None:
        self._image, self._spacing_mm, self._fwhm_mm = image, spacing_mm, fwhm_mm
        x, y, z = np.maximum(np.round(fwhm_mm / 2.3 / spacing_mm), 1).astype(int).tolist()
        self._fine_across = _second_difference(_second_difference(image, 0, x), 1, y)
        self._fine_along = _second_difference(_second_difference(image, 2, z), 2, z)
        self._finest = _second_difference(_second_difference(self._fine_across, 2, z), 2, z)
        grain = ndimage.gaussian_filter(np.abs(self._finest), 1.2 * fwhm_mm / spacing_mm)
        typical = np.median(grain[body])
        if not typical > 1e-5 * np.abs(image[body]).mean():
            raise InputError("it has no noise for a method to remove")
        self.grain = np.maximum(grain, 0.05 * typical)

    def of_spheres(self, diameter_mm: float, voxels: np.ndarray) -> np.ndarray:
        """The standard deviation that noise gives a sphere's mean, at each of `voxels`."""
        return self.grain[*voxels.T] * self._in_grains(diameter_mm, voxels)

    def independent(self, voxels: np.ndarray) -> np.ndarray:
        """Noise that is independent of the scan's, with its spectrum and its size in each place.

        The detail along the slices has the right spectrum across them, and uncorrelated signs make
        it white along them. It then takes on the axial spectrum of the detail across them.
        """
        slices = self._image.shape[2]
        signs = np.resize(2 * signal.max_len_seq(4)[0] - 1, slices)
        white = self._fine_along / self.grain * signs
        columns = voxels[:, 0], voxels[:, 1]
        power = np.square(np.abs(fft.rfft((self._fine_across / self.grain)[columns]))).mean(axis=0)
        noise = fft.irfft(fft.rfft(white) * np.sqrt(power), slices)
        scale = self._in_grains(0, voxels) / robust_sd(noise[*voxels.T])
        return noise * self.grain * np.float32(scale)

    def _in_grains(self, diameter_mm: float, voxels: np.ndarray) -> float:
        return min(self._from_spectrum(diameter_mm, voxels), self._seen(diameter_mm, voxels))

    def _seen(self, diameter_mm: float, voxels: np.ndarray) -> float:
        """In grains, how much spheres differ from their surroundings: by noise and by anatomy."""
        inner, outer = (
            ball(size_mm, self._spacing_mm)
            for size_mm in (diameter_mm, diameter_mm + 2 * self._fwhm_mm)
        )
        rises = means_around(self._image, voxels, inner) - means_around(self._image, voxels, outer)
        # In white noise, such a difference has this share of the variance of the inner mean.
        share = max(1 - len(inner) / len(outer), 0.1)
        return robust_sd(rises / self.grain[*voxels.T]) / share**0.5

    def _from_spectrum(self, diameter_mm: float, voxels: np.ndarray) -> float:
        """In grains, the most that they can differ by noise alone.

        The noise's spectrum is nearly a product of one across the slices and one along them. So a
        disc's noise can be read in the finest detail along them, and a line's in that across them.
        """
        cylinder = ball(_CYLINDER * diameter_mm, self._spacing_mm)
        disc, line = cylinder[cylinder[:, 2] == 0], cylinder[~cylinder[:, :2].any(axis=1)]
        grain = self.grain[*voxels.T]
        of_disc = robust_sd(means_around(self._fine_along, voxels, disc) / grain)
        of_line = robust_sd(means_around(self._fine_across, voxels, line) / grain)
        of_voxel = robust_sd(self._finest[*voxels.T] / grain)
        rounding = len(disc) * len(line) / len(ball(diameter_mm, self._spacing_mm))
        return _ALLOWANCE * of_disc * of_line / of_voxel * rounding**0.5


def robust_sd(values: np.ndarray) -> float:
    """From the median deviation. It is never zero, so it can divide."""
    return float(np.median(np.abs(values - np.median(values))) / special.ndtri(3 / 4)) or 1e-12


def _second_difference(image: np.ndarray, axis: int, lag: int) -> np.ndarray:
    weights = np.zeros(2 * lag + 1)
    weights[::lag] = -0.25, 0.5, -0.25
    return ndimage.correlate1d(image, weights, axis)
