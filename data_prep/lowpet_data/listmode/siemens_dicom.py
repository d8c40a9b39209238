"""The DICOM part of a Siemens export: its Interfile text, and a copy for each realisation."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from pydicom import Dataset, dcmread
from pydicom.filereader import read_partial
from pydicom.uid import generate_uid
from pydicom.valuerep import DA, TM, format_number_as_ds

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys
from lowpet_data.listmode.petlink_header import is_petlink
from lowpet_data.suv import MAX_WEIGHT_KG

_TEXTS, _WORDS = (0x00291010, 0x00291110), 0x7FE11010
_XML_DOSE = re.compile(rb"(<InjectedDose\b[^<>]*>\s*)(\d+(?:\.(\d*))?([Ee][+-]?\d+)?)(?=[\s<])")
_SHORTEST_NAME, _SHORTEST_ID = 3, 6


@dataclass(frozen=True, eq=False)
class ExportHeader:
    """`stored` is the DICOM file up to its words, and `words` their bytes in it, if it has any."""

    path: Path
    stored: bytes
    words: range
    keys: Keys
    weight_kg: float | None

    @classmethod
    def parse(cls, path: Path, start: bytes, *, with_words: bool = False) -> Self:
        stream, words = io.BytesIO(start), range(0)

        def at_words(tag: int, kind: str | None, length: int) -> bool:
            nonlocal words
            if with_words and tag == _WORDS:
                words = range(stream.tell(), stream.tell() + length)
            return bool(words)

        with _as_input_error(path):
            dataset = read_partial(stream, at_words)
            syntax, texts = dataset.file_meta.TransferSyntaxUID, _texts(path, dataset)
            is_plain = syntax.is_little_endian and not syntax.is_deflated
        if not is_plain:
            raise InputError(f"{path} is stored as {syntax.name}: export it again, unchanged")
        if not texts:
            raise InputError(
                f"{path} has no list-mode header in (0029,1010) or (0029,1110), which anonymisers "
                "often remove: export it again, with its private elements"
            )
        keys = next(iter(texts.values()))
        return cls(path, start[: stream.tell()], words, keys, _weight_kg(dataset))

    def copy(
        self, changes: Mapping[str, object], dose_factor: float, later_s: float, *, label: str
    ) -> Dataset:
        """A new instance in a new series. The beds of one series and `label` stay together."""
        with _as_input_error(self.path):
            dataset = dcmread(io.BytesIO(self.stored))
            for tag, keys in _texts(self.path, dataset).items():
                rest = dataset[tag].value.partition(keys.encoded().rstrip())[2]
                dataset[tag].value = keys.changed(changes) + rest.lstrip(b"\r\n")
            if dose_factor != 1:
                _scale_doses(dataset, dose_factor)
            if later_s:
                _postpone(dataset, later_s)
            series = str(dataset.get("SeriesInstanceUID") or self.digest)
            dataset.SeriesInstanceUID = generate_uid(entropy_srcs=[series, label])
            dataset.SOPInstanceUID = generate_uid(entropy_srcs=[self.digest, label])
            dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
            dataset.DerivationDescription = f"decimated by lowpet: {label}"
        return dataset

    def encoded(self, dataset: Dataset, word_bytes: int, size: int = 0) -> bytes:
        """All that comes before the words, if they follow, with blanks to make up `size` bytes."""
        with _as_input_error(self.path):
            if self.words:
                dataset.add_new(_WORDS, "OB", b"")
            text = dataset[next(iter(_texts(self.path, dataset)))]
            text.value += b" " * (len(text.value) % 2)
            text.value += b" " * (size - len(_saved(dataset)))
            saved = _saved(dataset)
        return saved[:-4] + word_bytes.to_bytes(4, "little") if self.words else saved

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.stored).hexdigest()

    def names_patient(self, text: str) -> bool:
        """Scanners name an export after the patient, as in DOE_JANE.PT.PETCT.602..."""
        with _as_input_error(self.path):
            dataset = dcmread(io.BytesIO(self.stored))
            name, number = (str(dataset.get(key, "")) for key in ("PatientName", "PatientID"))
        words = [w for w in re.split(r"[\W_]+", name) if w.isalpha() and len(w) >= _SHORTEST_NAME]
        words += [".PT.", ".MR.", *([number] if len(number) >= _SHORTEST_ID else [])]
        return any(word.casefold() in text.casefold() for word in words)


def _texts(path: Path, dataset: Dataset) -> dict[int, Keys]:
    """Where one of the two elements holds a binary SV10 block, the text is in the other."""
    values = {tag: dataset[tag].value for tag in _TEXTS if tag in dataset}
    parsed = {
        tag: Keys.parse(path, value.partition(b"\0")[0].rstrip())
        for tag, value in values.items()
        if isinstance(value, bytes) and not value.startswith(b"SV10")
    }
    return {tag: keys for tag, keys in parsed.items() if is_petlink(keys)}


def _weight_kg(dataset: Dataset) -> float | None:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if 0 < (weight_kg := float(dataset.PatientWeight)) < MAX_WEIGHT_KG:
            return weight_kg
    return None


def _scale_doses(dataset: Dataset, factor: float) -> None:
    """In DICOM's own element and in Siemens' XML, wherever they are."""

    def scaled(found: re.Match[bytes]) -> bytes:
        # Siemens' JSRecon needs as many digits as before, on both sides of the point.
        point, kind = "#" * (b"." in found[2]), "E" if found[4] else "f"
        digits = f"{point}0{len(found[2])}.{len(found[3] or b'')}{kind}"
        return found[1] + format(float(found[2]) * factor, digits).encode()

    for element in dataset.iterall():
        if element.keyword == "RadionuclideTotalDose" and element.value:
            element.value = format_number_as_ds(float(f"{float(element.value) * factor:.10g}"))
        elif isinstance(element.value, bytes):
            element.value = _XML_DOSE.sub(scaled, element.value)
        elif isinstance(element.value, str) and "<InjectedDose" in element.value:
            element.value = _XML_DOSE.sub(scaled, element.value.encode()).decode()


def _postpone(dataset: Dataset, seconds: float) -> None:
    day, time = DA(dataset.get("AcquisitionDate")), TM(dataset.get("AcquisitionTime"))
    if day and time:
        moment = datetime.combine(day, time) + timedelta(seconds=seconds)
        dataset.AcquisitionDate, dataset.AcquisitionTime = f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"


def _saved(dataset: Dataset) -> bytes:
    memory = io.BytesIO()
    dataset.save_as(memory)
    return memory.getvalue()


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # pydicom raises a dozen kinds on damaged bytes
        raise InputError(f"{path} has a cut-off or damaged DICOM header: copy it again") from error
