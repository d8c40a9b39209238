"""Split 1 GB of each fixed-record format five ways, beside copying it. Needs 2 GB of disk.

Each is a process of its own, timed from its start, with the input in the page cache. Name formats
to run only those, as in `python benchmarks/decimation.py inveon castor`.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from lowpet_data.listmode import PROMPT_BIT, TIME_TAG

BYTES, EVENTS_PER_MS, REPEATS = 10**9, 400, 3  # at the event rate of the public mMR scan
INTERFILE = (
    "!INTERFILE:=\nimage duration (sec):={}\n%total listmode word counts:={}\n"
    "%LM event and tag words format (bits):={}\n"
)
CASTOR = (
    "Data filename: scan.cdf\nData mode: list-mode\nData type: PET\nScanner name: ANY\n"
    "Start time (s): 0\nDuration (s): {}\nNumber of events: {}\nTOF information flag: 1\n"
)


def seconds(size: int, record_bytes: int) -> int:
    return size // (record_bytes * 1000 * EVENTS_PER_MS)


def each_second(size: int, record_bytes: int, high: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """[ms, record] of numbers below `high`, and each ms."""
    numbers = np.random.default_rng(0).integers(0, high, (1000, EVENTS_PER_MS), np.uint64)
    for second in range(seconds(size, record_bytes)):
        yield numbers.copy(), np.arange(1000 * second, 1000 * (second + 1), dtype=np.uint64)


def petlink_words(size: int, bits: int) -> Iterator[np.ndarray]:
    for words, ms in each_second(size, bits // 8, PROMPT_BIT):
        if bits == 32:
            words[:, 0] = TIME_TAG | ms
        else:
            words |= 0b11 << 62
            words[:, 0] = 1 << 63 | (TIME_TAG | ms) >> 16 << 32 | 1 << 30 | ms & 0xFFFF
        yield words.astype(f"<u{bits // 8}")


def written(path: Path, chunks: Iterator[np.ndarray], start: bytes = b"", end: bytes = b"") -> Path:
    with path.open("wb") as file:
        file.write(start)
        for chunk in chunks:
            chunk.tofile(file)
        file.write(end)
    return path


def interfile(size: int, bits: int) -> str:
    duration_s = seconds(size, bits // 8)
    return INTERFILE.format(duration_s, duration_s * 1000 * EVENTS_PER_MS, bits)


def petlink(bits: int, folder: Path, size: int) -> Path:
    (folder / "scan.l.hdr").write_text(interfile(size, bits))
    return written(folder / "scan.l", petlink_words(size, bits))


def siemens_export(ending: str, folder: Path, size: int) -> Path:
    from pydicom import Dataset, FileMetaDataset

    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2.1"
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "PET_LISTMODE"]
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.3.12.2.1107.5.9.1", "1.2.3"
    dataset.add_new(0x00291010, "OB", interfile(size, 32).encode())
    dataset.save_as(memory := io.BytesIO(), enforce_file_format=True)
    dicom, path = memory.getvalue(), folder / f"scan{ending}"
    if ending == ".ptd":
        end = dicom + len(dicom).to_bytes(4, "little") + b"LARGE_PET_LM_RAWDATA"
        return written(path, petlink_words(size, 32), end=end)
    element = b"\xe1\x7f\x10\x10OB\0\0" + size.to_bytes(4, "little")
    return written(path, petlink_words(size, 32), start=dicom + element)


def inveon(folder: Path, size: int) -> Path:
    def packets() -> Iterator[np.ndarray]:
        for numbers, ms in each_second(size, 6, 25_600):
            numbers |= 1 << 42 | numbers[::-1] << 19
            ticks = 5 * ms[:, None] + np.arange(5, dtype=np.uint64)
            numbers[:, :: EVENTS_PER_MS // 5] = 0xA0 << 36 | ticks
            yield numbers.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :6].copy()

    return written(folder / "scan.lst", packets())


def castor(folder: Path, size: int) -> Path:
    def events() -> Iterator[np.ndarray]:
        for crystals, ms in each_second(size, 16, 25_600):
            fields = np.broadcast_arrays(ms[:, None], 0, crystals, crystals[::-1])
            yield np.stack(fields, axis=-1).astype("<u4")

    duration_s = seconds(size, 16)
    (folder / "scan.cdh").write_text(CASTOR.format(duration_s, duration_s * 1000 * EVENTS_PER_MS))
    return written(folder / "scan.cdf", events())


def safir(folder: Path, size: int) -> Path:
    def records() -> Iterator[np.ndarray]:
        for numbers, ms in each_second(size, 8, 1 << 56):
            numbers[:, 0] = 1 << 63 | ms
            yield numbers.astype("<u8")

    return written(folder / "scan.safir", records(), b"SAFIR CListModeData".ljust(32, b"\0"))


FORMATS: dict[str, Callable[[Path, int], Path]] = {
    "petlink": partial(petlink, 32),
    "dicom": partial(siemens_export, ".IMA"),
    "ptd": partial(siemens_export, ".ptd"),
    "petlink64": partial(petlink, 64),
    "inveon": inveon,
    "castor": castor,
    "safir": safir,
}


def measured(command: list[str | Path], out: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and peak memory in MB."""
    out.mkdir()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    shutil.rmtree(out)
    return elapsed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print(f"{'':20}{'seconds':>8}{'x copy':>8}{'CPU s':>8}{'x copy':>8}{'peak MB':>9}")
    for name in sys.argv[1:] or FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            data, out = FORMATS[name](Path(scratch), BYTES), Path(scratch, "out")
            decimate = [sys.executable, "-m", "lowpet", "decimate", data, out]
            commands = {
                "cp": ["cp", "--reflink=never", data, out],
                "by share": decimate,
                "by time": [*decimate, "--by", "time"],
            }
            rounds = [[measured(each, out) for each in commands.values()] for _ in range(REPEATS)]
        best = np.min(rounds, axis=0)
        for way, (wall_s, cpu_s, megabytes) in zip(commands, best, strict=True):
            times = f"{wall_s:8.2f}{wall_s / best[0, 0]:8.1f}{cpu_s:8.2f}{cpu_s / best[0, 1]:8.1f}"
            print(f"{name:10}{way:10}{times}{megabytes:9.0f}", flush=True)


if __name__ == "__main__":
    main()
