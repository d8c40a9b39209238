"""What Siemens adds to an Interfile image: each plane's place, and a main header of frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.interfile.layout import named_file
from lowpet_data.formats.raw import empty_frames, without_single_frame
from lowpet_data.interfile.keys import Keys
from lowpet_data.volume import Calibration, Gate, Volume


def frame_headers(main: Path) -> list[Path]:
    """The image headers that a `.mhdr` lists. Any other header lists none."""
    keys = Keys.read(main)
    headers: list[Path] = []
    while (key := f"%data set [{len(headers) + 1}]") in keys:
        if len(items := keys.items(key)) < 2:
            raise InputError(f"{main}: '{key}' should name a header and a data file")
        headers.append(named_file(main, items[1]))
    if headers and len(headers) < keys.integer("total number of data sets", 0):
        raise InputError(f"{main} is cut off after {len(headers)} data set(s)")
    return headers


def joined(headers: Sequence[Path], read: Callable[[Path], Volume]) -> Volume:
    """One image of a main header's data sets, which are read one at a time."""
    if missing := [header.name for header in headers if not header.is_file()]:
        raise InputError(f"its data set {missing[0]} is missing: put it beside the header")
    first = read(headers[0])
    data, parts = empty_frames(first.data.shape[:3], len(headers)), []
    for index, header in enumerate(headers):
        part = read(header) if index else first
        same_grid = part.data.shape == data.shape[:3] and np.allclose(part.affine, first.affine)
        if not same_grid or part.units != first.units:
            raise InputError(
                f"{header.name} differs from {headers[0].name} in place, size or units, so they "
                "are not frames of one image: name one of them"
            )
        data[..., index] = part.data
        parts.append(replace(part, data=data))
    frames = tuple(frame for part in parts for frame in part.frames)
    decay = tuple(row for part in parts for row in part.calibration.decay)
    gated = len(frames) > 1 and len(set(frames)) == 1
    volume = replace(
        first,
        data=without_single_frame(data),
        frames=frames if len(frames) == len(parts) else (),
        calibration=Calibration(decay=decay),
        gates=(Gate(),) * len(parts) if gated else (),
    )
    if len({part.injection.delay_s for part in parts}) > 1 or len(decay) not in (0, len(parts)):
        return volume.doubting("delay_s", "its frames' decay is counted from different times")
    return volume


def located(keys: Keys, affine: np.ndarray, planes: int) -> np.ndarray:
    """`affine`, moved to where `%image info` puts the planes in DICOM's patient coordinates."""
    if "%image info [1]" not in keys:
        return affine
    affine = affine.copy()
    if "%image orientation" in keys:
        directions = np.reshape(keys.numbers("%image orientation", 6), (2, 3)) * (-1, -1, 1)
        affine[:3, :2] = directions.T * np.linalg.norm(affine[:3, :2], axis=0)
    # The list is in the order of the scan, and the planes are not if the bed moved outwards.
    ends = [keys.numbers(f"%image info [{plane}]", 4) for plane in (1, planes)]
    _, z, x, y = min(ends, key=lambda info: info[1] * affine[2, 2])
    affine[:3, 3] = -x, -y, z
    return affine
