"""Using more than one core: threads for kernels, and processes or a cluster for jobs."""
