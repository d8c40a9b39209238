"""Scanners' and simulators' list mode, encoded and decoded here from the formats' descriptions.

Each writer takes `Events` and gives the path to open. Each reader gives a file's events and tags
as their stored bytes.
"""

import io
from dataclasses import dataclass

import numpy as np
import pydicom
import uproot

from support.listmode import HEADER

PTD_MARK = b"LARGE_PET_LM_RAWDATA"
XML = b"<Dose><InjectedDose>46500000.00</InjectedDose><InjectedDoseUnit>1</InjectedDoseUnit></Dose>"
INVEON_HEADER = """#
# Header file for data file scan.lst
version 001.910
model 5000
file_name C:\\data\\scan.lst
isotope F-18
isotope_half_life 6586.2
dose_units 1
dose 0.25
subject_weight_units 1
subject_weight 25
subject_orientation 4
injection_time Fri Jun 30 11:00:00 2017
scan_time Fri Jun 30 11:40:00 2017
end_of_header
"""
CASTOR_HEADER = """Data filename: scan.cdf
Number of events: {events}
Data mode: list-mode
Data type: PET
Start time (s): {start_s}
Duration (s): {duration_s}
Scanner name: RING
Calibration factor: 3
Isotope: F18
"""
CASTOR_FLAGS = """Attenuation correction flag: 1
Coincidence kind flag: 1
Scatter correction flag: 1
Random correction flag: 1
Normalization correction flag: 1
TOF information flag: 1
"""
CASTOR_FIELDS = np.dtype(
    [("ms", "<u4"), ("acf", "<f4"), ("kind", "u1"), ("scatter", "<f4"), ("randoms", "<f4"),
     ("norm", "<f4"), ("tof", "<f4"), ("a", "<u4"), ("b", "<u4")]
)  # fmt: skip
GEOM = """modality : PET
scanner name : RING  # 8 rings of 96
number of layers : 1
scanner radius : 55
number of rsectors : 12
rsectors first angle : 15
number of modules transaxial : 2
number of modules axial : 2
module gap transaxial : 0.5
module gap axial : 1
number of crystals transaxial : 4
number of crystals axial : 4
crystals size depth : 10
crystals size trans : 3.5
crystals size axial : 4
"""


@dataclass
class Events:
    """`ms` counts from the scan's start, at which the clock reads `clock_ms`."""

    a: np.ndarray
    b: np.ndarray
    ms: np.ndarray
    delayed: np.ndarray
    clock_ms: int = 0

    @property
    def duration_ms(self):
        return int(self.ms.max()) + 1


def numbered_events(clock_ms=0, ms=100, per_ms=7):
    """No two have the same crystals. Event n is in ms n // per_ms."""
    n = np.arange(ms * per_ms)
    return Events(n % 768, n // 768, n // per_ms, n % per_ms == 3, clock_ms)


def _with_tags(words, events, marks, others):
    """Each ms's time marks go before its events, and the other tags into the middle."""
    starts = np.searchsorted(events.ms, np.arange(events.duration_ms))
    stream = np.insert(words.astype("<u8"), np.repeat(starts, len(marks) // len(starts)), marks)
    return np.insert(stream, len(stream) // 2, np.array(others, "<u8"))


def petlink_words(events, bits):
    times = 0b100 << 29 | (events.clock_ms + np.arange(events.duration_ms)) % 2**29
    prompt, address = (~events.delayed).astype("<u8"), (events.a + 768 * events.b).astype("<u8")
    if bits == 32:
        return _with_tags(prompt << 30 | address, events, times, [0xE0000007]).astype("<u4")

    def tag(top, payload):
        return (top << 30 | payload >> 16) << 32 | 0b01 << 30 | payload & 0xFFFF

    # The long tag's payload would read as a time, were it a short one.
    others = [tag(0b10, 0xE0000007), tag(0b11, 0x80000001)]
    return _with_tags(
        (0b10 | prompt) << 62 | address, events, tag(0b10, times.astype("<u8")), others
    )


def siemens(folder, events, wrapping, bits=32, *, words=None, text=None, edit=None, name="scan"):
    """`wrapping` is bare, single, implicit, pair or ptd."""
    words = petlink_words(events, bits) if words is None else words
    text = text or HEADER.format(name="scan.l", seconds=events.duration_ms / 1000, words=len(words))
    text = text.replace("(bits):=32", f"(bits):={bits}").encode()
    if wrapping == "bare":
        words.tofile(folder / f"{name}.l")
        (folder / f"{name}.l.hdr").write_bytes(text)
        return folder / f"{name}.l.hdr"
    dataset = _dicom(text, implicit=wrapping == "implicit")
    if wrapping in ("single", "implicit"):
        dataset.private_block(0x7FE1, "SIEMENS CSA NON-IMAGE", create=True)
        dataset.add_new(0x7FE11010, "OB", words.tobytes())
    if edit:
        edit(dataset)
    dataset.save_as(dicom := io.BytesIO(), enforce_file_format=True)
    stored = dicom.getvalue()
    if wrapping == "pair":
        words.tofile(folder / f"{name}.bf")
    if wrapping == "ptd":
        stored = words.tobytes() + stored + len(stored).to_bytes(4, "little") + PTD_MARK
    path = folder / (name + {"pair": ".dcm", "ptd": ".ptd"}.get(wrapping, ".IMA"))
    path.write_bytes(stored)
    return path


def _dicom(text, *, implicit):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + ("" if implicit else ".1")
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "PET_LISTMODE"]
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.3.12.2.1107.5.9.1", "1.2.3.4"
    dataset.SeriesInstanceUID, dataset.Modality = "1.2.3", "PT"
    dataset.AcquisitionDate, dataset.AcquisitionTime = "20240229", "235959.950"
    dataset.PatientName, dataset.PatientID = "Quixote^Alonso", "MRN-770123"
    dataset.PatientBirthDate = "19470929"
    tracer = pydicom.Dataset()
    tracer.RadionuclideTotalDose = "46500000"
    dataset.RadiopharmaceuticalInformationSequence = [tracer]
    dataset.private_block(0x0029, "SIEMENS CSA NON-IMAGE", create=True)
    dataset.add_new(0x00291010, "OB", text)
    dataset.add_new(0x00291020, "OB", XML)
    return dataset


def unwrapped(path):
    """The DICOM header, if there is one, and the words' bytes."""
    stored = path.read_bytes()
    if path.suffix == ".hdr":
        return None, path.with_suffix("").read_bytes()
    if path.suffix == ".ptd":
        assert stored.endswith(PTD_MARK)
        start = len(stored) - 24 - int.from_bytes(stored[-24:-20], "little")
        return pydicom.dcmread(io.BytesIO(stored[start:-24])), stored[:start]
    dataset = pydicom.dcmread(path)
    if path.suffix == ".dcm":
        return dataset, path.with_suffix(".bf").read_bytes()
    return dataset, dataset[0x7FE11010].value


def read_siemens(path, bits=32):
    words = np.frombuffer(unwrapped(path)[1], f"<u{bits // 8}")
    is_tag = (words >> (31 if bits == 32 else 30) & 1).astype(bool)
    return words[~is_tag].tolist(), words[is_tag].tolist()


def inveon(folder, events, header=INVEON_HEADER):
    a, b, prompt = (each.astype("<u8") for each in (events.a, events.b, ~events.delayed))
    ticks = (5 * events.clock_ms + np.arange(5 * events.duration_ms)) % 2**32
    # Energies and the time difference are set, so that a wrong mask shows.
    words = prompt << 42 | 0b101011 << 36 | a << 19 | 0b11 << 17 | b
    packets = _with_tags(words, events, 0xA0 << 36 | ticks, [0xA4 << 36 | 9, 0x8 << 40, 0xC << 40])
    count = np.arange(len(packets), dtype="<u8") % 16
    packets |= (count ^ count >> 1) << 44
    packets.view(np.uint8).reshape(-1, 8)[:, :6].tofile(folder / "scan.lst")
    if header:
        (folder / "scan.lst.hdr").write_bytes(header.encode())
    return folder / "scan.lst"


def read_inveon(path):
    stored = path.read_bytes()
    packets = [int.from_bytes(stored[at : at + 6], "little") for at in range(0, len(stored), 6)]
    return [p for p in packets if not p >> 43 & 1], [p for p in packets if p >> 43 & 1]


def castor(folder, events, *, flags=True, edit=str):
    records = np.zeros(len(events.a), CASTOR_FIELDS)
    records["ms"], records["a"], records["b"] = events.clock_ms + events.ms, events.a, events.b
    records["acf"], records["kind"], records["norm"], records["tof"] = 2, 1, 3, -40
    records["scatter"], records["randoms"] = 0.5, 0.25
    plain = np.stack([records[name] for name in ("ms", "a", "b")], axis=1)
    (records if flags else plain).tofile(folder / "scan.cdf")
    times = {"start_s": events.clock_ms / 1000, "duration_s": events.duration_ms / 1000}
    text = CASTOR_HEADER.format(events=len(records), **times) + CASTOR_FLAGS * flags
    (folder / "scan.cdh").write_bytes(edit(text).encode())
    (folder / "RING.geom").write_text(GEOM)
    return folder / "scan.cdh"


def read_castor(path):
    records = np.fromfile(path.with_suffix(".cdf"), CASTOR_FIELDS)
    return records[["ms", "acf", "kind", "norm", "tof", "a", "b"]].tolist(), []


def gate(folder, events, columns=None, name="scan.root"):
    """`columns` are branches in the place of the IDs that number the events."""
    columns = columns or {"rsectorID1": events.a, "rsectorID2": events.b}
    columns = {"time1": (events.clock_ms + events.ms + 0.5) / 1000, **columns}
    columns["comptVolName1"] = np.where(events.ms % 2, "NULL", "phantom_phys")
    kinds = {k: "string" if v.dtype.kind == "U" else v.dtype for k, v in columns.items()}
    with (folder / name).open("w+b") as stored, uproot.recreate(stored) as file:
        for tree, rows in (("Coincidences", ~events.delayed), ("delay", events.delayed)):
            if rows.any():
                file.mktree(tree, kinds).extend({k: v[rows] for k, v in columns.items()})
    return folder / name


def read_gate(path):
    with uproot.open(path) as file:
        trees = {name: file[name].arrays(library="np") for name in ("Coincidences", "delay")}
    rows = ((name, *row) for name in trees for row in zip(*trees[name].values(), strict=True))
    return list(rows), []


def detected(points_mm, crystals_mm, rng):
    """Pairs of crystals that a line through each point meets: the nearest to its two ends."""
    from scipy.spatial import KDTree

    radius, length = np.hypot(*crystals_mm.T[:2]).mean(), np.ptp(crystals_mm[:, 2])
    angle = rng.uniform(0, 2 * np.pi, len(points_mm))
    slope = rng.uniform(-1, 1, len(points_mm)) * length / radius
    direction = np.stack([np.cos(angle), np.sin(angle), slope], axis=1)
    middle = -(points_mm * direction)[:, :2].sum(axis=1)
    half = np.sqrt(middle**2 + radius**2 - (points_mm[:, :2] ** 2).sum(axis=1))
    ends = [points_mm + direction * (middle + sign * half)[:, None] for sign in (1, -1)]
    seen = (np.abs([end[:, 2] - crystals_mm[:, 2].mean() for end in ends]) < length / 2).all(axis=0)
    a, b = (KDTree(crystals_mm).query(end[seen])[1] for end in ends)
    return Events(a, b, np.arange(len(a)) * 100 // len(a), np.zeros(len(a), bool))
