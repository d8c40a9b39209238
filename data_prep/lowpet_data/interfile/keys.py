"""Headers of `key := value` lines, as Interfile images and Siemens list mode have them.

Letter case, spaces, underscores and the marks `!` and `%` do not count in a key, and nor does the
time zone that Siemens writes into a time's key.
"""

import itertools
import math
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes
from lowpet_data.text.numbers import parse_number
from lowpet_data.units import Sizes, size_of

MAX_HEADER_BYTES = 1 << 24
_ZONE = re.compile(r"(?i)\s*(?:gmt|utc)\s*(?:([+-])\s*(\d\d?):?(\d\d)?)?(?=\s*\))")


def is_interfile(path: Path) -> bool:
    """Whether `path` is a file that opens with the Interfile mark."""
    mark = rb"(?i)interfile\s*:=|^\W*interfile\s*[\r\n]"
    return path.is_file() and re.search(mark, first_bytes(path, 1024)) is not None


@dataclass(frozen=True)
class Keys:
    """A header's lines, and its values by key. An empty value counts as missing."""

    path: Path
    lines: tuple[str, ...]
    values: Mapping[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path, first_bytes(path, MAX_HEADER_BYTES))

    @classmethod
    def parse(cls, path: Path, stored: bytes) -> Self:
        """Where a key is repeated, the first value holds."""
        text = stored.decode("utf-8-sig", "surrogateescape")
        lines: list[str] = []
        for line in re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
            lines.append(line)
            if _key(line) == "endofinterfile":  # voxels may follow in the same file
                break
        return cls(path, tuple(lines), _values(lines))

    def sections(self, opening_key: str) -> list[Self]:
        """The header once for each line with this key, with the values after that line first."""
        starts = [n for n, line in enumerate(self.lines) if _key(line) == _plain(opening_key)]
        whole = dict(self.values)
        return [
            replace(self, values=ChainMap(_values(self.lines[start:stop]), whole))
            for start, stop in itertools.pairwise([*starts, len(self.lines)])
        ]

    def first_of(self, *keys: str) -> str:
        """The first of these keys that has a value, or else the last."""
        return next((key for key in keys if key in self), keys[-1])

    def __contains__(self, key: str) -> bool:
        return _plain(key) in self.values

    def text(self, key: str, default: str | None = None) -> str:
        """With no default, the key is required. So it is for `number` and `integer`."""
        value = self.values.get(_plain(key), default)
        if value is None:
            raise InputError(f"{self.path} has no '{key}': add it to the header")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        if default is not None and key not in self:
            return default
        text = self.text(key)
        try:
            # Inside braces, a comma separates the items of a list.
            number = parse_number(text.strip("{}").replace(",", " ") if "{" in text else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(
                f"{self.path}: '{key}' should be a number like 1250.5, not {text[:40]!r}"
            )
        return number

    def items(self, key: str) -> list[str]:
        """Of a list in braces, such as `{a, b}`."""
        return [item.strip() for item in self.text(key).strip("{}").split(",")]

    def numbers(self, key: str, count: int) -> list[float]:
        """The first numbers of a list, with commas or spaces between them."""
        try:
            numbers = list(map(float, " ".join(self.items(key)).split()[:count]))
        except ValueError:
            numbers = []
        if len(numbers) < count:
            raise InputError(f"{self.path} needs '{key}', a list of {count} numbers or more")
        return numbers

    def integer(self, key: str, default: int | None = None) -> int:
        number = self.number(key, default)
        if number != int(number):
            raise InputError(f"{self.path}: '{key}' should be a whole number, not {number}")
        return int(number)

    def positive(self, key: str) -> float | None:
        """The number, or None where it is missing or zero, as headers say "unknown"."""
        number = self.number(key, 0)
        return number if number > 0 else None

    def amount(self, name: str, sizes: Sizes) -> float | None:
        """The positive value of `name (unit)`, in the unit of `sizes`; None if that is unknown."""
        for key in self.values:
            found = re.fullmatch(re.escape(_plain(name)) + r"[(\[](\D+)[)\]](?:\[1\])?", key)
            if found and (size := size_of(found[1], sizes)) and (number := self.positive(key)):
                return number * size
        return None

    def zone(self, key: str) -> timedelta:
        """How far the time under this key is ahead of GMT."""
        line = next((line for line in self.lines if _key(line) == _plain(key)), "")
        found = _ZONE.search(line.partition(":=")[0])
        sign, hours, minutes = found.groups("0") if found else "000"
        return timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)

    @property
    def newline(self) -> str:
        return "\r\n" if self.lines and self.lines[0].endswith("\r\n") else "\n"

    def encoded(self) -> bytes:
        return _encoded(self.lines, "")

    def write_changed(self, path: Path, changes: Mapping[str, object]) -> None:
        path.write_bytes(self.changed(changes))

    def changed(self, changes: Mapping[str, object]) -> bytes:
        """This header with new values. Every other line stays as it was."""
        changed = {_plain(key): value for key, value in changes.items()}
        lines: list[str] = []
        ending: list[str] = []
        seen = set()
        for line in self.lines:
            key = line.partition(":=")[0]
            seen.add(_plain(key))
            if _plain(key) in changed:
                line = _line(key, changed[_plain(key)])
            (ending if _plain(key) == "endofinterfile" else lines).append(line.rstrip("\r\n"))
        added = [_line(key, value) for key, value in changes.items() if _plain(key) not in seen]
        return _encoded([*lines, *added, *ending], self.newline)


def write_keys(path: Path, values: Mapping[str, object]) -> None:
    """Write a new header, leaving out the keys whose value is None."""
    write_lines(path, [_line(key, value) for key, value in values.items() if value is not None])


def write_lines(path: Path, lines: Iterable[str], newline: str = "\n") -> None:
    path.write_bytes(_encoded(lines, newline))


def value_text(value: object) -> str:
    """A line break in a user's text must not start a key of its own."""
    return f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).splitlines())


def _plain(key: str) -> str:
    return _ZONE.sub("", re.sub(r"[\s_!%]", "", key)).lower()


def _key(line: str) -> str:
    return _plain(line.partition(":=")[0])


def _values(lines: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in lines:
        if value := _without_comment(line.partition(":=")[2]):
            values.setdefault(_key(line), value)
    return values


def _without_comment(value: str) -> str:
    return re.split(r"(?:^|\s);", value, maxsplit=1)[0].strip()


def _line(key: str, value: object) -> str:
    return f"{key}:={value_text(value)}"


def _encoded(lines: Iterable[str], newline: str) -> bytes:
    return "".join(line + newline for line in lines).encode("utf-8", "surrogateescape")
