"""List mode as scanners and simulators write it: streamed, described and decimated."""

from lowpet_data.listmode.acquisition import BedAcquisition, Binning, CrystalPairs
from lowpet_data.listmode.castor import CastorScan
from lowpet_data.listmode.decimation import subject_name, write_realizations
from lowpet_data.listmode.gate import GateScan
from lowpet_data.listmode.inveon import InveonScan
from lowpet_data.listmode.opening import (
    ListMode,
    describe,
    find_listmode,
    is_listmode,
    is_unreadable,
    open_listmode,
    scan_file,
)
from lowpet_data.listmode.petlink import ExportScan, PetlinkScan, write_petlink
from lowpet_data.listmode.petlink_words import ADDRESS_MASK, PROMPT_BIT, TIME_TAG
from lowpet_data.listmode.petsird_scan import PetsirdScan
from lowpet_data.listmode.safir import SafirScan
from lowpet_data.listmode.shares import Shares, Windows, doses_of, usual_realizations

__all__ = [
    "ADDRESS_MASK",
    "PROMPT_BIT",
    "TIME_TAG",
    "BedAcquisition",
    "Binning",
    "CastorScan",
    "CrystalPairs",
    "ExportScan",
    "GateScan",
    "InveonScan",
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
    "is_unreadable",
    "open_listmode",
    "scan_file",
    "subject_name",
    "usual_realizations",
    "write_petlink",
    "write_realizations",
]
