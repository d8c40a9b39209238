"""Training: a cohort in memory, patches from it, one trainer for networks and one for filters."""
