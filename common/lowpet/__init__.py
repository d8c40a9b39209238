"""Low-dose PET denoising. Each command is a function here: `lowpet.denoise(scan, out)`."""

import importlib
import os
from typing import Any

from lowpet.commands import SUMMARIES

# MONAI imports MLflow, which reads these as it loads.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

__all__ = list(SUMMARIES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib import metadata

        return metadata.version("lowpet")
    if name not in SUMMARIES:
        raise AttributeError(f"module 'lowpet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lowpet.commands.{name}"), name)
