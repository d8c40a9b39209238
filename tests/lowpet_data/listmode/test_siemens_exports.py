import gzip
import json

import numpy as np
import pytest

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.listmode import is_unreadable, open_listmode
from lowpet_data.preparation.discovery import find_subjects
from lowpet_data.reconstruction import read_acquisition
from lowpet_data.reconstruction.listmode_scanner import scanner_of
from support import raw_formats as raw
from support.listmode import HEADER
from support.scanners import TINY, TINY_KEYS, blob_counts, write_scan

EVENTS = raw.numbered_events()
each_wrapping = pytest.mark.parametrize("wrapping", ["single", "implicit", "pair", "ptd"])


def wrapped_copy(bare, folder, wrapping, **options):
    words = np.fromfile(bare.files[1], "<u4")
    return raw.siemens(folder, None, wrapping, words=words, text=bare.path.read_text(), **options)


@each_wrapping
def test_the_real_mmr_scan_is_the_same_when_wrapped(public_data, tmp_path, wrapping):
    bare = open_listmode(public_data / "mmr-listmode" / "small_listmode_file.l")
    scan = open_listmode(wrapped_copy(bare, tmp_path, wrapping))
    assert (scan.acquisition, scan.count()) == (bare.acquisition, bare.count())
    assert scanner_of(scan, None) is scanner_of(bare, None)
    for (_, words), (_, expected) in zip(scan.chunks(), bare.chunks(), strict=True):
        np.testing.assert_array_equal(words, expected)


@each_wrapping
def test_an_export_has_the_bare_file_s_sinogram(tmp_path, wrapping):
    counts = blob_counts((10, -6, 2), 5000)
    bare = open_listmode(write_scan(tmp_path / "bare.l", counts, orientation="FFS"))
    acquisition = read_acquisition([wrapped_copy(bare, tmp_path, wrapping)], scanner=TINY)
    np.testing.assert_array_equal(acquisition.beds[0].prompts[0], counts)
    assert (acquisition.orientation, acquisition.injection) == ("FFS", bare.acquisition.injection)


@each_wrapping
def test_a_share_is_a_new_instance_with_every_dose_scaled(tmp_path, wrapping):
    source = raw.siemens(tmp_path, EVENTS, wrapping)
    stored = source.read_bytes()
    parts = lowpet.decimate(source, tmp_path / "out")["realizations"]
    instances, series = {"1.2.3.4"}, {"1.2.3"}
    for part in parts:
        assert part["file"].suffix == source.suffix
        dataset, words = raw.unwrapped(part["file"])
        lines = dataset[0x00291010].value.decode().splitlines()
        assert "tracer activity at time of injection (Bq):=9300000" in lines
        assert f"%total listmode word counts:={len(words) // 4}" in lines
        assert "%comment:=kept as it is" in lines
        assert dataset[0x00291020].value.rstrip(b"\0") == raw.XML.replace(b"46500", b"09300")
        assert dataset.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose == 9.3e6
        assert dataset.file_meta.MediaStorageSOPInstanceUID == dataset.SOPInstanceUID
        assert dataset.PatientID == "MRN-770123"
        instances.add(dataset.SOPInstanceUID), series.add(dataset.SeriesInstanceUID)
    assert (len(instances), len(series), source.read_bytes()) == (6, 6, stored)


@pytest.mark.parametrize(("stated", "scaled"), [(b"370", b"074"), (b"3.70e+08", b"7.40E+07")])
def test_a_dose_in_xml_keeps_its_digits(tmp_path, stated, scaled):
    def edit(dataset):
        dataset[0x00291020].value = raw.XML.replace(b"46500000.00", stated)

    source = raw.siemens(tmp_path, EVENTS, "ptd", edit=edit)
    first = lowpet.decimate(source, tmp_path / "out")["realizations"][0]["file"]
    assert b"<InjectedDose>" + scaled + b"<" in first.read_bytes()


def test_a_window_keeps_the_dose_and_starts_later(tmp_path):
    source = raw.siemens(tmp_path, EVENTS, "ptd")
    last = lowpet.decimate(source, tmp_path / "out", by="time")["realizations"][-1]
    dataset, _ = raw.unwrapped(last["file"])
    assert (dataset.AcquisitionDate, dataset.AcquisitionTime) == ("20240301", "000000.030000")
    assert dataset[0x00291020].value.startswith(raw.XML)


def test_the_text_may_follow_a_binary_block_and_xml_may_follow_it(tmp_path):
    def edit(dataset):
        text = dataset[0x00291010].value + b"!END OF INTERFILE:=\n" + raw.XML
        dataset.add_new(0x00291110, "OB", text)
        dataset[0x00291010].value, dataset.PatientWeight = b"SV10\4\3\2\1", 71.5

    source = raw.siemens(tmp_path, EVENTS, "single", edit=edit)
    first = lowpet.decimate(source, tmp_path / "out")["realizations"][0]["file"]
    dataset, _ = raw.unwrapped(first)
    assert dataset[0x00291010].value == b"SV10\4\3\2\1"
    assert b"INTERFILE:=\n<Dose><InjectedDose>09300000.00<" in dataset[0x00291110].value
    assert lowpet.info(first)["injection"]["weight_kg"] == 71.5


@pytest.mark.parametrize("words_in_a_packet", [1, 2])
def test_64_bit_packets_are_counted_as_the_header_counts(tmp_path, caplog, words_in_a_packet):
    text = HEADER.format(name="scan.l", seconds=0.1, words=802 * words_in_a_packet)
    source = raw.siemens(tmp_path, EVENTS, "bare", 64, text=text)
    facts = lowpet.info(source)
    assert [facts[k] for k in ("prompts", "delayeds", "time_tags", "other_tags")] == [
        600,
        100,
        100,
        2,
    ]
    part = lowpet.decimate(source, tmp_path / "out")["realizations"][0]
    assert f"counts:={(part['events'] + 102) * words_in_a_packet}\n" in part["file"].read_text()
    assert not caplog.text


def test_64_bit_packets_that_lose_a_word_are_refused(tmp_path):
    halves = raw.petlink_words(EVENTS, 64).view("<u4")
    words = np.delete(halves, [400, 601]).view("<u8")
    with pytest.raises(InputError, match="out of step"):
        lowpet.decimate(raw.siemens(tmp_path, EVENTS, "ptd", 64, words=words), tmp_path / "out")


@pytest.mark.parametrize(
    ("model", "bits", "named"), [(1104, 32, "mCT"), (1208, 32, "Vision"), (2008, 64, "64-bit")]
)
def test_what_cannot_be_reconstructed_is_named_with_the_way_on(tmp_path, model, bits, named):
    text = HEADER.format(name="", seconds=0.1, words=0).replace("2008", str(model))
    source = raw.siemens(tmp_path, EVENTS, "ptd", bits, text=text)
    with pytest.raises(InputError, match=f"{named}.*lowpet decimate.*Siemens' software"):
        lowpet.reconstruct(source, tmp_path / "image.nii")


@pytest.mark.parametrize(
    ("wrapping", "damage", "message"),
    [
        ("single", lambda path: path.write_bytes(path.read_bytes()[:-8]), "cut off"),
        ("ptd", lambda path: path.write_bytes(path.read_bytes()[:-8]), "cut off"),
        ("pair", lambda path: path.with_suffix(".bf").unlink(), "put scan.bf beside it"),
        (
            "pair",
            lambda p: p.write_bytes(p.read_bytes().replace(b")\0\20\20", b")\0\21\20")),
            "anonym",
        ),
    ],
)
def test_a_broken_export_is_explained(tmp_path, wrapping, damage, message):
    damage(source := raw.siemens(tmp_path, EVENTS, wrapping))
    with pytest.raises(InputError, match=message):
        open_listmode(source)


@pytest.mark.parametrize("wrapping", ["pair", "ptd"])
def test_a_normalisation_is_passed_over_and_a_cut_scan_is_not(tmp_path, wrapping):
    def as_norm(dataset):
        dataset.ImageType[-1] = "PET_NORM"

    norm = raw.siemens(tmp_path, EVENTS, wrapping, text="!INTERFILE:=\n", edit=as_norm, name="norm")
    norm.write_bytes(norm.read_bytes().removesuffix(raw.PTD_MARK))
    scan = raw.siemens(tmp_path, EVENTS, wrapping)
    assert [subject.beds for subject in find_subjects(tmp_path)] == [(scan,)]
    scan.write_bytes(scan.read_bytes()[:100])
    assert [path.stem for path in tmp_path.iterdir() if is_unreadable(path)] == ["scan"]


def test_nothing_of_the_patient_reaches_a_cohort(tmp_path):
    (folder := tmp_path / "raw").mkdir()
    bare = open_listmode(write_scan(tmp_path / "bare.l", blob_counts((10, -6, 2), 20_000)))
    wrapped_copy(bare, folder, "ptd", name="QUIXOTE_ALONSO.PT.PETCT.602.2024")
    wrapped_copy(bare, folder, "pair", name="sub01")
    (tmp_path / "tiny.json").write_text(json.dumps(TINY_KEYS))
    options = {"scanner": tmp_path / "tiny.json", "iterations": 1, "realizations": 1}
    lowpet.prepare(folder, tmp_path / "cohort", **options)
    subjects = lowpet.info(tmp_path / "cohort")["subjects"]
    assert sorted(name[:5] for name in subjects) == ["scan-", "sub01"]
    for file in filter(lambda path: path.is_file(), (tmp_path / "cohort").rglob("*")):
        stored = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        text = (str(file.relative_to(tmp_path)).encode() + stored).lower()
        assert not any(word in text for word in (b"quixote", b"alonso", b"770123", b"19470929"))
