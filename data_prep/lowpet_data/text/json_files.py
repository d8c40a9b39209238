"""JSON files that people edit."""

import json
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError


def read_json(file: Path, object_of: type = dict) -> Any:
    """A file that holds one object, as a dict or, to see repeated keys, a tuple of pairs."""
    if not file.is_file():
        raise InputError(f"{file} does not exist")
    try:
        content = json.loads(file.read_bytes(), object_pairs_hook=object_of)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(content, object_of):
        raise InputError(f"{file} must hold one JSON object, {{...}}")
    return content


def write_json(content: Any, file: Path) -> None:
    file.write_text(json.dumps(content, indent=2, default=float) + "\n")
