"""An image's resolution, from its own sharpest edges."""

import numpy as np
from scipy import ndimage, special

from lowpet_data.reconstruction.blur import FWHM_PER_SIGMA

_EDGES, _FEWEST_EDGES = 300, 10
_WIDTHS_VOXELS = np.geomspace(1.2, 8, 40)
_MOST_MISFIT = 0.7
_MOST_VOXELS_PER_FWHM = 3.2
# No scanner blurs more. Such edges are a large tumour's own, and would make the lesions too easy.
_WIDEST_MM = 13


def estimate_fwhm_mm(image: np.ndarray, spacing_mm: np.ndarray) -> float | None:
    """The blur of the body's outline and of its organs; None without enough sharp edges.

    A blurred step is fitted to each of the clearest edges, with one width for them all. Fitted
    one by one, noisy edges come out too sharp.
    """
    voxel_mm = float(np.prod(spacing_mm) ** (1 / 3))
    fwhm_mm = _fitted_fwhm_mm(image, spacing_mm, voxel_mm)
    # On a fine grid or after a wide filter, the stretch that was fitted is too short for the edge.
    for _ in range(3):
        if fwhm_mm is None or fwhm_mm < _MOST_VOXELS_PER_FWHM * voxel_mm:
            break
        voxel_mm = fwhm_mm / 2
        fwhm_mm = _fitted_fwhm_mm(image, spacing_mm, voxel_mm)
    return fwhm_mm if fwhm_mm and fwhm_mm <= _WIDEST_MM else None


def _fitted_fwhm_mm(image: np.ndarray, spacing_mm: np.ndarray, unit_mm: float) -> float | None:
    reach = np.ceil(4 * unit_mm / spacing_mm).astype(int)
    if (2 * reach >= image.shape).any():
        return None
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    squares = np.square(offsets * spacing_mm / unit_mm).sum(axis=1)
    misfits = []
    for place, normal in zip(*_clearest_edges(image, spacing_mm, unit_mm, reach), strict=True):
        along = offsets * spacing_mm / unit_mm @ normal
        rod = (np.abs(along) <= 3.5) & (squares - along**2 <= 1.8**2)
        misfits.append(_misfits(along[rod], image[*(place + offsets[rod]).T]))
    steps = [misfit for misfit in misfits if misfit.min() < _MOST_MISFIT]
    if len(steps) < _FEWEST_EDGES:
        return None
    return float(_WIDTHS_VOXELS[np.log(steps).sum(axis=0).argmin()] * unit_mm)


def _clearest_edges(
    image: np.ndarray, spacing_mm: np.ndarray, unit_mm: float, margin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Their voxels and their normals."""
    smooth = ndimage.gaussian_filter(image, 1.6 * unit_mm / spacing_mm)
    # Noise grows with the root of the activity, so this slope says how clear an edge is.
    slopes = np.gradient(np.sqrt(np.maximum(smooth, 0)), *spacing_mm.tolist())
    steepness = np.sqrt(sum(np.square(slope) for slope in slopes))
    window = 2 * np.round(unit_mm / spacing_mm).astype(int) + 1
    ridge = steepness > 0.93 * ndimage.maximum_filter(steepness, window)
    places = np.argwhere(ridge[*(slice(n, -n) for n in margin)]) + margin
    places = places[np.argsort(-steepness[*places.T])[: 10 * _EDGES]]
    places = places[steepness[*places.T] > 0.15 * steepness[*places[:20].T].min(initial=np.inf)]
    places = places[:: 1 + len(places) // _EDGES]
    return places, np.stack([slope[*places.T] / steepness[*places.T] for slope in slopes], axis=1)


def _misfits(along: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each width, the share of the variance that a step of that width leaves.

    The step is placed once. Placed afresh for each width, a sharp one would fit the noise.
    """
    values = values - values.mean(dtype=float)

    def explained(shifts: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
        steps = special.ndtr((along - shifts) / widths * FWHM_PER_SIGMA)
        steps -= steps.mean(axis=1, keepdims=True)
        return np.square(steps @ values) / np.square(steps).sum(axis=1)

    shifts = np.linspace(-1.5, 1.5, 31)[:, None]
    shift = shifts[explained(shifts, 2.0).argmax()]
    return 1.001 - explained(shift, _WIDTHS_VOXELS[:, None]) / (values @ values or np.inf)
