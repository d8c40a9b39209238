"""From a folder of scans, as list mode or as short frames, to a cohort."""

from lowpet_data.preparation.cohort import prepare_cohort
from lowpet_data.preparation.recipe import Recipe

__all__ = ["Recipe", "prepare_cohort"]
