"""Headers of `key: value` (CASToR) or `key value` (microPET) lines, where `#` starts a comment."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lowpet_data.interfile.keys import MAX_HEADER_BYTES, Keys, value_text, write_lines

# The share of a scan's events that decimation has kept. Other programs take it for a comment.
FRACTION = "#lowpet_fraction_of_events"


def read_plain_keys(path: Path, separator: str) -> Keys:
    """As in Interfile, letter case, spaces and underscores do not count in a key."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", file.read(MAX_HEADER_BYTES))
    text = "".join("{}:={}\n".format(*_split(line, separator)) for line in lines)
    return replace(Keys.parse(path, text.encode("utf-8", "surrogateescape")), lines=tuple(lines))


def write_plain_keys(keys: Keys, path: Path, changes: Mapping[str, object], separator: str) -> None:
    """Write the header with new values. New keys precede the last, which may mark the end."""
    values = {_letters(key): value for key, value in changes.items()}
    own = [_split(line, separator)[0] for line in keys.lines]
    added = [key for key in changes if _letters(key) not in map(_letters, own)]
    last = max((n for n, key in enumerate(own) if key), default=0)
    old = [*keys.lines[:last], *added, *keys.lines[last:]]
    lines = [
        f"{key}{separator.strip()} {value_text(values[_letters(key)])}"
        if _letters(key) in values
        else line.rstrip("\r\n")
        for key, line in zip([*own[:last], *added, *own[last:]], old, strict=True)
    ]
    write_lines(path, lines, keys.newline)


def _split(line: str, separator: str) -> tuple[str, str]:
    bare = line.replace("\t", " ").strip()
    key, _, value = (bare if bare.startswith(FRACTION) else bare.split("#")[0]).partition(separator)
    return key.strip(), value.strip()


def _letters(key: str) -> str:
    return re.sub(r"[\s_]", "", key).lower()
