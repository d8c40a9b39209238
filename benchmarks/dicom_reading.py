"""Time reading a 400-slice PET series, beside MONAI's LoadImage.

python benchmarks/dicom_reading.py [FOLDER]

Without a folder the series is made up, with as many header elements as a scanner writes.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
from monai.transforms import LoadImage

from lowpet_data.formats import read_volume, write_volume
from lowpet_data.volume import BQ_PER_ML, Frame, Injection, Volume

SHAPE = (256, 256, 400)
PRIVATE_ELEMENTS = 120
REPEATS = 3


def make_series(folder: Path, shape: tuple[int, int, int] = SHAPE) -> Path:
    data = np.random.default_rng(0).gamma(2, 2000, shape[::-1]).astype(np.float32).T
    injection = Injection(2.5e8, 6586.2, 3600, 70, "F-18", "FDG")
    volume = Volume(data, np.diag([-2.7, -2.7, 2.8, 1]), BQ_PER_ML, (Frame(0, 120),), injection)
    series = write_volume(volume, folder / "series.dcm")
    for file in series.iterdir():
        dataset = pydicom.dcmread(file)
        block = dataset.private_block(0x0011, "A VENDOR", create=True)
        for element in range(PRIVATE_ELEMENTS):
            block.add_new(element, "DS", element / 8)
        dataset.save_as(file)
    return series


def compare(series: Path) -> None:
    readers: dict[str, Callable[[], object]] = {
        "lowpet read_volume": lambda: read_volume(series),
        "MONAI LoadImage": lambda: LoadImage()(series),
    }
    seconds = dict.fromkeys(readers, np.inf)
    for _ in range(REPEATS):
        for name, read in readers.items():
            start = time.perf_counter()
            read()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    for name, best in seconds.items():
        print(f"{name:<20} {best:6.2f} s  {best / seconds['lowpet read_volume']:5.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(sys.argv[1]) if len(sys.argv) > 1 else make_series(Path(scratch)))
