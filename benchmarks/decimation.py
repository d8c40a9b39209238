"""Split 1 GB of PETLINK five ways, beside copying it and beside plain NumPy. Needs 2 GB of disk.

Each is a process of its own, timed from its start, with the input in the page cache.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lowpet_data.listmode import PROMPT_BIT, TIME_TAG, BedAcquisition, write_petlink

SECONDS, WORDS_PER_MS = 625, 400
WITH_NUMPY = """
import sys, numpy as np
rng, source = np.random.default_rng(0), open(sys.argv[1], "rb")
files = [open(f"{sys.argv[2]}/{part}.l", "wb") for part in range(5)]
while len(words := np.fromfile(source, np.uint32, 1 << 20)):
    parts, tags = rng.integers(0, 5, len(words), np.uint8), words >= 1 << 31
    for part, file in enumerate(files):
        words[tags | (parts == part)].tofile(file)
"""


def words() -> Iterator[np.ndarray]:
    """At the event rate of the public mMR scan."""
    rng = np.random.default_rng(0)
    second = rng.integers(0, 2 * PROMPT_BIT, (1000, WORDS_PER_MS), np.uint32)
    for start_ms in range(0, 1000 * SECONDS, 1000):
        second[:, 0] = TIME_TAG + start_ms + np.arange(1000)
        yield second


def measured(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "scan.l"), Path(scratch, "out")
        write_petlink(data, words(), BedAcquisition(SECONDS))
        decimate = [sys.executable, "-m", "lowpet", "decimate", data, out]
        commands = {
            "cp": (["cp", "--reflink=never", data, out], 5),
            "lowpet decimate": (decimate, 5),
            "lowpet decimate --by time": ([*decimate, "--by", "time"], 2),
            "NumPy masks": ([sys.executable, "-c", WITH_NUMPY, data, out], 1),
        }
        results = {}
        for name, (command, repeats) in commands.items():
            runs = []
            for _ in range(repeats):
                out.mkdir()
                runs.append(measured(command))
                shutil.rmtree(out)
            results[name] = min(runs)
    print(f"{'':28}{'seconds':>8}{'x copy':>8}{'peak MB':>9}")
    for name, (seconds, megabytes) in results.items():
        print(f"{name:28}{seconds:8.2f}{seconds / results['cp'][0]:8.1f}{megabytes:9.0f}")


if __name__ == "__main__":
    main()
