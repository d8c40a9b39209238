"""Applying a method: to a tensor (inferers), a scan (denoiser), files and a cohort."""
