"""Building a bundle's objects with MONAI's parser, with clear errors."""

from collections.abc import Iterator, Mapping
from typing import Any

from monai.bundle import ConfigParser

from lowpet.bundles.bundle import Bundle
from lowpet_data.errors import InputError, did_you_mean


def overridden(bundle: Bundle, config: str, overrides: Mapping[str, Any]) -> ConfigParser:
    """The config with `overrides`. MONAI would accept a misspelt key in silence."""
    parser = ConfigParser(bundle.config(config))
    for key, value in overrides.items():
        parent, _, name = key.replace("::", "#").rpartition("#")
        siblings = parser.get(parent) if parent else parser.get()
        # A component's class rejects the arguments that it does not know.
        is_argument = isinstance(siblings, dict) and "_target_" in siblings
        if key not in parser and not is_argument and not name.startswith("_"):
            hint = did_you_mean(key, parser.get()) or "check its spelling"
            raise InputError(f"{bundle.config_file(config)} has no setting '{key}': {hint}")
        parser[key] = value
    return parser


def build_item(bundle: Bundle, config: str, item: str, overrides: Mapping[str, Any]) -> Any:
    parser = overridden(bundle, config, overrides)
    parser.read_meta(bundle.config("metadata"))
    if item not in parser:
        raise InputError(f"{bundle.config_file(config)} does not define '{item}'")
    try:
        return parser.get_parsed_content(item)
    except (RuntimeError, ValueError, KeyError, ImportError) as error:
        # MONAI wraps each failure in errors of its own.
        causes = list(_causes(error))
        if ours := next((cause for cause in causes if isinstance(cause, InputError)), None):
            raise ours from None
        cause = str(causes[-1])
        if isinstance(causes[-1], ImportError):
            cause += " Check its spelling, and install its module or put it on PYTHONPATH"
        raise InputError(f"{bundle.config_file(config)} fails: {cause}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
