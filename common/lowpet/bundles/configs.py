"""Building a bundle's objects with MONAI's parser, with clear errors."""

import re
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv

from lowpet_data.errors import InputError, causes, did_you_mean


def overridden(config: dict[str, Any], overrides: Mapping[str, Any], file: Path) -> ConfigParser:
    """Lay `overrides` over the `config` of `file`. MONAI would accept a misspelt key in silence."""
    parser = ConfigParser(config)
    for key, value in overrides.items():
        item = key.removeprefix("+")
        parent, _, name = item.replace("::", "#").rpartition("#")
        siblings = parser.get(parent)
        # A component's class rejects the arguments that it does not know.
        is_argument = isinstance(siblings, dict) and ("_target_" in siblings or name[:1] == "_")
        is_used = not parent and re.search(rf"@{re.escape(name)}\b", repr(overrides))
        # The keys of `inference` are checked against inference.json.
        if not (item in parser or is_argument or is_used or parent == "inference"):
            hint = did_you_mean(item, parser.get()) or "check its spelling"
            raise InputError(f"{file} has no setting '{item}': {hint}")
        try:
            merge_kv(parser, key, deepcopy(value) if isinstance(value, dict | list) else value)
        except ValueError as error:
            raise InputError(f"'{key}' cannot be laid over {file}: {error}") from None
    return parser


def build_item(parser: ConfigParser, item: str, file: Path) -> Any:
    if item not in parser:
        raise InputError(f"{file} does not define '{item}'")
    try:
        return parser.get_parsed_content(item)
    except (RuntimeError, ValueError, KeyError, ImportError) as error:
        # MONAI wraps each failure in errors of its own.
        chain = list(causes(error))
        if ours := next((cause for cause in chain if isinstance(cause, InputError)), None):
            raise ours from None
        cause = str(chain[-1])
        if isinstance(chain[-1], ImportError):
            cause += " Check its spelling, and install its module or put it on PYTHONPATH"
        raise InputError(f"{file} fails: {cause}") from error
