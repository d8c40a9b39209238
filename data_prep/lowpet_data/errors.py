"""The one exception that means "the input is at fault, and the user can fix it"."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file, the cause and, where there is one, the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the '{error.name}' package: in lowpet's folder, run "
            f'pip install ".[{extra}]"'
        ) from error
