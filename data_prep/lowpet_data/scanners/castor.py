"""Scanners from CASToR's files: a .geom of repeated parts, or a .lut of every crystal."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys
from lowpet_data.interfile.plain_keys import read_plain_keys
from lowpet_data.scanners.crystal_map import MAX_CRYSTALS, scanner_from_crystals
from lowpet_data.scanners.description import LENGTHS_MM
from lowpet_data.scanners.scanner import Scanner

ENDINGS = (".geom", ".hscan", ".lut")
_LEVELS = ("crystal", "submodule", "module", "rsector")
_MAX_LAYERS = 16
_GRID = ("field of view", "voxels number")
_DEPTH, _MEAN_DEPTH = "crystals size depth", "mean depth of interaction"


def read_castor_scanner(path: Path) -> Scanner:
    """Crystals are numbered by CASToR's IDs, and lie where CASToR ends its lines.

    The default image has the file's width and voxels across, as CASToR's has.
    """
    header = path if _has(path, ".geom") else _namesake(path, ".hscan")
    keys = read_plain_keys(header, ":") if header else Keys(path, (), {})
    xyz_mm = _from_geom(keys) if _has(path, ".geom") else _from_lut(path, keys)
    scanner = scanner_from_crystals(path, np.arange(len(xyz_mm))[:, None], xyz_mm)
    width_mm, voxels = (keys.positive(f"{key} transaxial") for key in _GRID)
    if not (width_mm and voxels):
        return scanner
    return replace(
        scanner,
        field_of_view_mm=min(width_mm, scanner.field_of_view_mm),
        voxel_mm=(width_mm / voxels, width_mm / voxels, scanner.voxel_mm[2]),
    )


def _from_geom(keys: Keys) -> np.ndarray:
    return np.concatenate([_Layer(keys, n).crystals_mm() for n in range(_layers(keys))])


def _from_lut(path: Path, keys: Keys) -> np.ndarray:
    if not (lut := _namesake(path, ".lut")):
        raise InputError(f"{path} needs {path.stem}.lut beside it")
    if not 0 < lut.stat().st_size <= 24 * MAX_CRYSTALS or lut.stat().st_size % 24:
        raise InputError(f"{lut} should hold six 32-bit numbers for each crystal: copy it again")
    table = np.fromfile(lut, "<f4")
    if not np.isfinite(table).all():
        raise InputError(f"{lut} holds something other than numbers: copy it again")
    centres, directions = table.astype(float).reshape(-1, 2, 3).transpose(1, 0, 2)
    layers = [_Layer(keys, n) for n in range(_layers(keys))]
    key = keys.first_of("number of crystals in layer(s)", "number of crystals in layer")
    sizes = [layer.count(key, len(centres)) for layer in layers]
    if {sum(sizes), keys.integer("number of elements", len(centres))} != {len(centres)}:
        raise InputError(
            f"{lut} has {len(centres):,} crystals, and {keys.path.name} another number"
        )
    return centres + directions * np.repeat([x.past_centre_mm() for x in layers], sizes)[:, None]


def _layers(keys: Keys) -> int:
    if not 1 <= (layers := keys.integer("number of layers", 1)) <= _MAX_LAYERS:
        raise InputError(f"{keys.path}: 'number of layers' should be from 1 to {_MAX_LAYERS}")
    return layers


class _Layer:
    """A key has a value for each layer, with commas between them."""

    def __init__(self, keys: Keys, index: int) -> None:
        self.keys, self.index = keys, index

    def crystals_mm(self) -> np.ndarray:
        """[ring x sector x place in the sector, xyz]."""
        sectors = self.count("number of rsectors")
        across, along = self._offsets_mm("transaxial"), self._offsets_mm("axial")
        if (sectors * len(across) * len(along)) * _layers(self.keys) > MAX_CRYSTALS:
            raise self._too_many()
        step = self.number("rsectors angular span", 360) / sectors
        angle = np.radians(self.number("rsectors first angle", 0) + step * np.arange(sectors))
        radius = self.number("scanner radius") + self.number(_DEPTH) / 2 + self.past_centre_mm()
        points = (across + 1j * radius) * np.exp(-1j * angle)[:, None]
        x = points.real * self._turn()
        z = along[:, None, None] + np.resize(self._shifts_mm(), sectors)[:, None]
        return np.stack(np.broadcast_arrays(x, points.imag, z), axis=-1).reshape(-1, 3)

    def past_centre_mm(self) -> float:
        mean_depth = self.number(_MEAN_DEPTH, -1)
        return 0 if mean_depth < 0 else mean_depth - self.number(_DEPTH) / 2

    def number(self, key: str, default: float | None = None, limit: float = LENGTHS_MM[1]) -> float:
        if default is not None and key not in self.keys:
            return default
        values = self._list(key, limit)
        if len(values) not in (1, _layers(self.keys)):
            raise InputError(f"{self.keys.path}: '{key}' needs one number, such as 1.5, per layer")
        return values[self.index % len(values)]

    def count(self, key: str, default: int | None = None) -> int:
        number = self.number(key, default, MAX_CRYSTALS)
        if number < 1 or number % 1:
            raise InputError(f"{self.keys.path}: '{key}' should be a whole number above 0")
        return int(number)

    def _list(self, key: str, limit: float) -> list[float]:
        text = self.keys.text(key)
        try:
            values = [float(value) for value in text.split(",")]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) <= limit for value in values):
            raise InputError(
                f"{self.keys.path}: '{key}' should be numbers up to {limit:g}, not {text[:40]!r}"
            )
        return values

    def _offsets_mm(self, axis: str) -> np.ndarray:
        """Of the crystals' centres from the middle, built up from the smallest part."""
        size = self.number(self.keys.first_of(f"crystals size {axis[:5]}", f"crystals size {axis}"))
        offsets = np.zeros(1)
        for level in _LEVELS if axis == "axial" else _LEVELS[:-1]:
            count = self.count(f"number of {level}s {axis}", None if level == "crystal" else 1)
            if count * len(offsets) > MAX_CRYSTALS:
                raise self._too_many()
            gap = self.number(f"{level} gap {axis}", 0)
            offsets = np.add.outer((np.arange(count) - (count - 1) / 2) * (size + gap), offsets)
            offsets, size = offsets.ravel(), count * size + (count - 1) * gap
        return offsets

    def _shifts_mm(self) -> list[float]:
        count = self.keys.integer("rsectors nbZShift", 0)
        return self._list("rsectors ZShift", LENGTHS_MM[1])[:count] if count > 0 else [0]

    def _turn(self) -> int:
        word = self.keys.text("rotation direction", "CW").upper()
        if word not in ("CW", "CCW"):
            raise InputError(f"{self.keys.path}: 'rotation direction' should be CW or CCW")
        return 1 if word == "CW" else -1

    def _too_many(self) -> InputError:
        return InputError(f"{self.keys.path} has over {MAX_CRYSTALS:,} crystals: check its numbers")


def _namesake(path: Path, ending: str) -> Path | None:
    beside = sorted(path.parent.iterdir())
    return next(
        (entry for entry in beside if entry.stem == path.stem and _has(entry, ending)), None
    )


def _has(path: Path, ending: str) -> bool:
    return path.suffix.lower() == ending and path.is_file()
