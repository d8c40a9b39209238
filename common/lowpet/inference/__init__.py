"""Applying a method: to a tensor (inferers), a scan (denoiser) and files."""
