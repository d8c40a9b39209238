"""From a folder of list-mode scans to a cohort."""

from lowpet_data.preparation.cohort import prepare_cohort
from lowpet_data.preparation.recipe import Recipe

__all__ = ["Recipe", "prepare_cohort"]
