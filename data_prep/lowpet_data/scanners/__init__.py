"""Scanners as data: presets, JSON files and crystal maps."""

from lowpet_data.scanners.description import PRESETS, Description
from lowpet_data.scanners.scanner import Scanner

__all__ = ["PRESETS", "Description", "Scanner"]
