"""The one exception that means "the input is at fault, and the user can fix it"."""

import difflib
import importlib
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file, the cause and, where there is one, the fix."""


def require(rules: Mapping[str, object], prefix: str = "") -> None:
    """Raise the message of the first rule that does not hold."""
    for message, holds in rules.items():
        if not holds:
            raise InputError(prefix + message)


def did_you_mean(typed: str, choices: Iterable[str], *, prefix: str = "") -> str:
    """A question that offers the nearest choice, or nothing if none is near."""
    close = difflib.get_close_matches(typed, list(choices), n=1)
    return f"did you mean '{prefix}{close[0]}'?" if close else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        from importlib import metadata

        # The packages themselves, since whoever installed a wheel has no folder to install from.
        listed = (line.partition(";") for line in metadata.requires("lowpet") or ())
        wanted = [f'"{name.strip()}"' for name, _, marker in listed if extra in marker]
        raise InputError(
            f"this needs lowpet's extra '{extra}': run pip install {' '.join(wanted)}"
        ) from error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and in turn each one that it was raised from."""
    while error:
        yield error
        error = error.__cause__
