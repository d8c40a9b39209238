"""PET data: images, list mode, reconstruction, simulation and cohorts. No torch, no MONAI."""
