"""What a reconstructed image says about itself: scale, units, timing and history."""

from dataclasses import replace

import numpy as np

from lowpet_data.reconstruction.acquisition import Acquisition
from lowpet_data.reconstruction.settings import Corrections, Settings
from lowpet_data.volume import BQ_PER_ML, Frame, Volume

PROPORTIONAL = "PROPCPS"  # DICOM's word for values proportional to the count rate


def has_unknown_randoms(acquisition: Acquisition, corrections: Corrections) -> bool:
    """Switching the correction off is how a user says that a scan has none."""
    return corrections.randoms and any(bed.delayeds is None for bed in acquisition.beds)


def labelled(
    volume: Volume,
    fraction: float,
    acquisition: Acquisition,
    settings: Settings,
    corrections: Corrections,
    *,
    rough_attenuation: bool,
) -> Volume:
    """On the full dose's scale.

    Bq/mL takes a calibration, a trustworthy attenuation, and randoms that are known.
    """
    beds, injection = acquisition.beds, acquisition.injection
    source = "segmentation" if corrections.mu_map is None else "mu-map"
    applied = {
        "decay": corrections.decay and injection.half_life_s is not None,
        "normalisation": corrections.efficiencies is not None,
        "randoms": corrections.randoms and any(bed.delayeds is not None for bed in beds),
        f"attenuation ({source})": corrections.attenuation,
        "scatter": corrections.scatter,
        "calibration": corrections.calibration is not None,
    }
    history = [
        f"reconstructed by {settings}",
        "corrected for " + (", ".join(name for name in applied if applied[name]) or "nothing"),
    ]
    if fraction != 1:
        history.append(f"scaled to the full dose from a fraction of {fraction:g}")
    quantitative = applied["calibration"] and corrections.attenuation and not rough_attenuation
    quantitative = quantitative and not has_unknown_randoms(acquisition, corrections)
    return replace(
        volume,
        data=volume.data * np.float32((corrections.calibration or 1) / fraction),
        units=BQ_PER_ML if quantitative else PROPORTIONAL,
        frames=(Frame(0.0, max(bed.start_s + bed.duration_s for bed in beds)),),
        # Voxels that are not corrected for decay refer to no one time.
        injection=injection if applied["decay"] else replace(injection, delay_s=None),
        history=tuple(history),
    )
