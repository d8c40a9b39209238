"""Corrections from the files that a user supplies."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.listmode import is_listmode
from lowpet_data.reconstruction.attenuation import WATER_PER_MM
from lowpet_data.reconstruction.listmode_files import read_acquisition
from lowpet_data.reconstruction.normalization import cylinder_level, estimate_efficiencies
from lowpet_data.reconstruction.settings import Corrections
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Volume

BONE_PER_MM_PER_HU = 5.1e-6  # at 120 kVp (Carney et al., 2006)
AIR_BELOW_HU = -950
EFFICIENCY_RANGE = 1000  # about the median; a crystal below it counts as dead


def read_corrections(
    scanner: Scanner,
    *,
    mu_map: Path | None = None,
    normalization: Path | None = None,
    calibration: float | None = None,
    cylinder_bq_ml: float | None = None,
) -> Corrections:
    """`normalization` is a .npy file of efficiencies, or list mode of a uniform cylinder.

    `cylinder_bq_ml` is that cylinder's concentration when its scan began, which gives the
    calibration.
    """
    corrections = Corrections(
        calibration=calibration, mu_map=read_mu_map(mu_map) if mu_map else None
    )
    if normalization and not normalization.is_file():
        raise InputError(f"{normalization} is not a file: check the normalisation's path")
    is_scan = normalization and is_listmode(normalization)
    if cylinder_bq_ml is not None and not (is_scan and cylinder_bq_ml > 0 and calibration is None):
        raise InputError(
            "the cylinder's Bq/mL must be above 0, and needs its scan as the normalisation and no "
            "other calibration"
        )
    if normalization is None:
        return corrections
    if not is_scan:
        return replace(corrections, efficiencies=read_efficiencies(normalization, scanner))
    uniform = read_acquisition([normalization], scanner=scanner)
    try:
        efficiencies = estimate_efficiencies(uniform)
        level = cylinder_level(uniform, efficiencies)
    except InputError as error:
        raise InputError(f"{normalization}: {error}") from None
    calibration = cylinder_bq_ml / level if cylinder_bq_ml else calibration
    return replace(corrections, efficiencies=efficiencies, calibration=calibration)


def read_efficiencies(path: Path, scanner: Scanner) -> np.ndarray:
    """[ring, crystal], scaled to a mean of 1 over the crystals that work."""
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except Exception:  # NumPy evaluates the header as Python, so anything can come out
        raise InputError(
            f"{path} is neither a whole NumPy .npy file of crystal efficiencies nor list mode of a "
            "uniform cylinder: a vendor's normalisation cannot be read"
        ) from None
    if stored.shape != scanner.live.shape or stored.dtype.kind not in "fiub":
        raise InputError(
            f"{path} should hold {scanner.live.shape} numbers, by ring and crystal, for the "
            f"scanner '{scanner.name}', but holds {stored.shape} of {stored.dtype}"
        )
    given = np.where(scanner.live, stored, 0)
    if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise InputError(f"{path}: efficiencies must be finite, not negative, and not all zero")
    efficiencies = given.astype(float) / given.max()
    typical = np.median(efficiencies[efficiencies > 0])
    if typical < 1 / EFFICIENCY_RANGE:
        raise InputError(f"{path}: a crystal is over {EFFICIENCY_RANGE} times as efficient as most")
    efficiencies[efficiencies < typical / EFFICIENCY_RANGE] = 0
    return efficiencies / efficiencies[efficiencies > 0].mean()


def read_mu_map(path: Path) -> Volume:
    """In 1/mm, from 1/mm, 1/cm or a CT's Hounsfield units: tissue is far apart in the three."""
    volume = read_volume(path)
    if volume.frame_count > 1 or not np.isfinite(volume.data).all():
        raise InputError(f"{path} cannot be a mu-map: it needs one frame, of finite values")
    values = volume.data.reshape(volume.data.shape[:3])
    if values.min() < AIR_BELOW_HU / 2:
        slope = np.where(values > 0, BONE_PER_MM_PER_HU, WATER_PER_MM / 1000)
        values = np.where(values > AIR_BELOW_HU, WATER_PER_MM + slope * values, 0)
    values = np.maximum(values, 0)
    typical = float(np.square(values, dtype=float).sum() / (values.sum(dtype=float) or 1))
    for per_mm in (1, 0.1):
        if WATER_PER_MM / 3 < typical * per_mm < WATER_PER_MM * 3:
            return Volume((values * per_mm).astype(np.float32), volume.affine)
    raise InputError(
        f"{path} is not a mu-map: its typical value is {typical:.3g}, but water is "
        f"{WATER_PER_MM} per mm, {10 * WATER_PER_MM:g} per cm, or 0 in a CT whose air is -1000"
    )
