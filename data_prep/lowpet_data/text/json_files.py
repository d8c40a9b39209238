"""JSON files that people edit."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError


def read_json(file: Path, object_of: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    """A file that holds one object, made from its keys and values by `object_of`."""
    if not file.is_file():
        raise InputError(f"{file} does not exist")
    try:
        content = json.loads(file.read_bytes(), object_pairs_hook=object_of)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(content, type(object_of([]))):
        raise InputError(f"{file} must hold one JSON object, {{...}}")
    return content


def write_json(content: Any, file: Path) -> None:
    file.write_text(json.dumps(content, indent=2, default=float) + "\n")
