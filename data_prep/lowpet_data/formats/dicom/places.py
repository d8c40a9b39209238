"""The elements that each slice of a written series has to itself: its place, time and gate."""

import math
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag

from lowpet_data.formats.dicom.headers import copied_elements, decimal
from lowpet_data.formats.dicom.reading import Series
from lowpet_data.formats.dicom.slices import PET_CLASS
from lowpet_data.formats.dicom.tags import date_and_time
from lowpet_data.isotopes import decay_factor
from lowpet_data.orientation import LPS_TO_RAS
from lowpet_data.volume import Frame, Volume

# A slice's own elements, and the shared ones that are not true of it.
Place = tuple[Dataset, Set[int]]


def copied_places(series: Series, replaced: Set[BaseTag]) -> Iterator[Place]:
    """What each source slice has that the series' first has not, but for the `replaced` tags.

    The headers are read again here, since keeping them would slow every reading of a series.
    """
    first = _values(_header(series.file))
    for frame in range(len(series.stack[0])):
        for repeats in series.stack:
            header = _header(repeats[frame].file)
            values = _values(header)
            differing = {tag for tag, value in values.items() if first.get(tag, ...) != value}
            own, source = copied_elements(header, differing - replaced), Dataset()
            source.ReferencedSOPClassUID = PET_CLASS
            source.ReferencedSOPInstanceUID = repeats[frame].uid
            own.SourceImageSequence = [source]
            yield own, (first.keys() - values.keys() | differing) - replaced


def new_places(volume: Volume, started: datetime) -> Iterator[Place]:
    to_lps = (LPS_TO_RAS @ volume.affine)[:3]
    half_life_s = volume.injection.half_life_s or math.inf
    frames = volume.frames or (Frame(0, 0),) * volume.frame_count
    # An acquisition before the series' start would tell a viewer to distrust that start.
    lead_s = min(0, *(frame.start_s for frame in frames))
    for index, frame in enumerate(frames):
        start_s = frame.start_s - lead_s
        date, time = date_and_time(started + timedelta(seconds=start_s))
        for z in range(volume.data.shape[2]):
            own = Dataset()
            own.ImagePositionPatient = [decimal(v) for v in np.round(to_lps @ (0, 0, z, 1), 8)]
            own.AcquisitionDate, own.AcquisitionTime = date, time
            own.ActualFrameDuration = round(1000 * frame.duration_s)
            own.FrameReferenceTime = decimal(1000 * (start_s + frame.duration_s / 2))
            own.DecayFactor = decimal(decay_factor(half_life_s, start_s, frame.duration_s))
            if volume.gates:
                own.TriggerTime = decimal(volume.gates[index].trigger_ms)
                own.FrameTime = decimal(volume.gates[index].duration_ms)
            yield own, set()


def _header(file: Path) -> Dataset:
    return pydicom.dcmread(file, force=True, stop_before_pixels=True)


def _values(header: Dataset) -> dict[BaseTag, object]:
    """Still as bytes, but for the sequences that pydicom had to parse to find their ends."""
    return {
        tag: element.value
        if isinstance(element, RawDataElement) or element.VR != "SQ"
        else [_values(item) for item in element.value]
        for tag, element in header.items()
    }
