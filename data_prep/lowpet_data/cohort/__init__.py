"""The cohort table: all that training and comparison need to know about a set of scans."""

from lowpet_data.cohort.checking import check_images
from lowpet_data.cohort.scans import Cohort, Pair, Scan, independent_target
from lowpet_data.cohort.table import read_cohort, write_cohort

__all__ = [
    "Cohort",
    "Pair",
    "Scan",
    "check_images",
    "independent_target",
    "read_cohort",
    "write_cohort",
]
