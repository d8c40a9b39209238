"""List mode in PETLINK, SAFIR and PETSIRD: streamed, described and decimated."""

from lowpet_data.listmode.acquisition import BedAcquisition, Binning, CrystalPairs
from lowpet_data.listmode.decimation import write_realizations
from lowpet_data.listmode.opening import (
    ListMode,
    describe,
    find_listmode,
    is_listmode,
    open_listmode,
)
from lowpet_data.listmode.petlink import (
    ADDRESS_MASK,
    PROMPT_BIT,
    TIME_TAG,
    PetlinkScan,
    write_petlink,
)
from lowpet_data.listmode.petsird_scan import PetsirdScan
from lowpet_data.listmode.safir import SafirScan
from lowpet_data.listmode.shares import Shares, Windows, doses_of, usual_realizations

__all__ = [
    "ADDRESS_MASK",
    "PROMPT_BIT",
    "TIME_TAG",
    "BedAcquisition",
    "Binning",
    "CrystalPairs",
    "ListMode",
    "PetlinkScan",
    "PetsirdScan",
    "SafirScan",
    "Shares",
    "Windows",
    "describe",
    "doses_of",
    "find_listmode",
    "is_listmode",
    "open_listmode",
    "usual_realizations",
    "write_petlink",
    "write_realizations",
]
