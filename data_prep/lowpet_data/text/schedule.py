"""A dynamic scan's frames as people type them, such as 6x10,4x60,5min."""

import re
from collections.abc import Sequence

from lowpet_data.errors import InputError

MAX_FRAMES = 2000
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "min": 60, "h": 3600}
_GROUP = re.compile(r"(?:(\d{1,9})[x*\u00d7])?(\d+\.?\d*|\.\d+)(ms|s|sec|min|h)?")


def frame_lengths_ms(schedule: str | Sequence[str | float]) -> list[int]:
    """Each group is a length in seconds, or in the unit that follows it, with an optional count."""
    typed = schedule if isinstance(schedule, str) else ",".join(map(str, schedule))
    # The command line turns spaces into commas, also those in "6 x 10 s".
    text = re.sub(r"[\s,]*([x*\u00d7])[\s,]*|[\s,]+(?=[a-z])", r"\1", typed.lower())
    lengths: list[int] = []
    for group in re.findall(r"[^\s,;+]+", text) or [""]:
        if not (parts := _GROUP.fullmatch(group)):
            raise InputError(
                f"--frames takes counts and lengths in seconds, such as 6x10,4x60: found '{group}'"
            )
        count, length_ms = int(parts[1] or 1), 1000 * float(parts[2]) * _SECONDS[parts[3] or "s"]
        if not count or not 1 <= length_ms < 1e10:
            raise InputError(f"--frames needs one frame or more, of 1 ms to days: found '{group}'")
        if len(lengths) + count > MAX_FRAMES:
            raise InputError(f"--frames asks for more than {MAX_FRAMES} frames")
        lengths += [round(length_ms)] * count
    return lengths
