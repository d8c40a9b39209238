"""A comparison of methods on a cohort: plan it, run it, and draw the findings from its scores."""
