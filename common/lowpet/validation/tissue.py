"""Where in a scan a lesion can be put."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lowpet.validation.noise import Noise
from lowpet.validation.spheres import ball, means_around

_CANDIDATES = 6000
_EVEN_SHARE, _FEWEST_SITES = 0.3, 20
_LEAST_UPTAKE = 0.4


@dataclass(frozen=True)
class Sites:
    """Voxels as [site, xyz], in a random order, with the uptake around each and the standard
    deviation that noise gives a lesion's mean there."""

    voxels: np.ndarray
    levels: np.ndarray
    noise: np.ndarray


class Tissue:
    """A scan's body. `level` is the image without its noise or any detail near the resolution."""

    def __init__(
        self, image: np.ndarray, body: np.ndarray, spacing_mm: np.ndarray, fwhm_mm: float
    ) -> None:
        self.image, self.body, self.spacing_mm, self.fwhm_mm = image, body, spacing_mm, fwhm_mm
        self.level = ndimage.gaussian_filter(image, 0.7 * fwhm_mm / spacing_mm)
        self.noise = Noise(image, body, spacing_mm, fwhm_mm)
        # Most reconstructions give no value below zero, so nor may a lesion's noise.
        self.lowest = min(float(image.min()), 0)
        # In a lung or a cold insert, twice the uptake would still be next to nothing.
        self._uptake = body & (self.level > _LEAST_UPTAKE * max(np.median(self.level[body]), 0))

    def sites(self, diameter_mm: float, rng: np.random.Generator) -> Sites | None:
        """The most even tissue that has room for a sphere; None if too little has."""
        inner = ball(diameter_mm, self.spacing_mm)
        outer = ball(diameter_mm + 2 * self.fwhm_mm, self.spacing_mm)
        margin = outer.max(axis=0)
        room = self._uptake[*(slice(n, -n or None) for n in margin)]
        found = np.flatnonzero(room)
        if len(found) < _FEWEST_SITES:
            return None
        chosen = rng.choice(found, min(_CANDIDATES, len(found)), replace=False)
        voxels = np.column_stack(np.unravel_index(chosen, room.shape)) + margin
        voxels = voxels[means_around(self.body, voxels, inner) == 1]
        if len(voxels) < _FEWEST_SITES:
            return None
        squares = means_around(np.square(self.level, dtype=float), voxels, outer)
        evenness = means_around(self.level, voxels, outer) / np.sqrt(squares)
        count = max(_FEWEST_SITES, round(_EVEN_SHARE * len(voxels)))
        voxels = rng.permutation(voxels[np.argsort(-evenness)[:count]])
        levels = means_around(self.level, voxels, inner)
        return Sites(voxels, levels, self.noise.of_spheres(diameter_mm, voxels))
