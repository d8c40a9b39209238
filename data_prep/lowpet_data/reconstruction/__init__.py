"""From list mode or sinograms to corrected images."""

from lowpet_data.reconstruction.acquisition import Acquisition, Bed, live_seconds
from lowpet_data.reconstruction.scans import reconstruct_scans
from lowpet_data.reconstruction.settings import Corrections, Settings

__all__ = [
    "Acquisition",
    "Bed",
    "Corrections",
    "Settings",
    "live_seconds",
    "reconstruct_scans",
]
