"""Low-dose PET denoising. Each command is a function here: `lowpet.denoise(scan, out)`."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lowpet.commands import SUMMARIES

if TYPE_CHECKING:
    from lowpet.commands.compare import compare as compare
    from lowpet.commands.convert import convert as convert
    from lowpet.commands.dashboard import dashboard as dashboard
    from lowpet.commands.decimate import decimate as decimate
    from lowpet.commands.demo import demo as demo
    from lowpet.commands.denoise import denoise as denoise
    from lowpet.commands.evaluate import evaluate as evaluate
    from lowpet.commands.export import export as export
    from lowpet.commands.info import info as info
    from lowpet.commands.nema import nema as nema
    from lowpet.commands.prepare import prepare as prepare
    from lowpet.commands.reconstruct import reconstruct as reconstruct
    from lowpet.commands.simulate import simulate as simulate
    from lowpet.commands.train import train as train
    from lowpet.commands.validate import validate as validate

    __version__: str

# MONAI imports MLflow, which reads these as it loads.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

__all__ = list(SUMMARIES)
_MODULES = ("handlers", "inferers", "losses", "networks", "training", "transforms")


def __dir__() -> list[str]:
    return [*__all__, "__version__", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib import metadata

        return metadata.version("lowpet")
    if name in _MODULES:
        return importlib.import_module(f"lowpet.{name}")
    if name not in SUMMARIES:
        raise AttributeError(f"module 'lowpet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lowpet.commands.{name}"), name)
