"""From list mode or sinograms to corrected images."""

from lowpet_data.reconstruction.acquisition import Acquisition, Bed, live_seconds
from lowpet_data.reconstruction.correction_files import read_corrections
from lowpet_data.reconstruction.listmode_files import histogram_beds, open_beds, read_acquisition
from lowpet_data.reconstruction.scans import image_grid, reconstruct_scans
from lowpet_data.reconstruction.settings import Corrections, Settings

__all__ = [
    "Acquisition",
    "Bed",
    "Corrections",
    "Settings",
    "histogram_beds",
    "image_grid",
    "live_seconds",
    "open_beds",
    "read_acquisition",
    "read_corrections",
    "reconstruct_scans",
]
