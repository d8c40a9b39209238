"""SAFIR and PETSIRD."""

import lzma
import sys
from collections import Counter

import numpy as np
import petsird
import petsird.helpers.geometry
import pytest

from lowpet_data.errors import InputError
from lowpet_data.listmode import Shares, Windows, describe, open_listmode, write_realizations
from support.listmode import safir, safir_event, safir_time


def events(path):
    return [
        (*crystals.ravel().tolist(), bool(delayed))
        for pairs in open_listmode(path).pairs()
        for crystals, delayed in zip(pairs.crystals, pairs.delayed, strict=True)
    ]


@pytest.fixture(scope="module")
def example(public_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("petsird") / "example.petsird"
    with lzma.open(public_data / "petsird-generated" / "example.petsird.xz") as packed:
        path.write_bytes(packed.read())
    return open_listmode(path)


@pytest.fixture
def small_petsird(tmp_path):
    """Four blocks of 500 ms, from 2 s on. Each event's time-of-flight index is its own number."""
    tracer = petsird.DICOMRadiopharmaceuticalInformation(
        radionuclide_total_dose=10,
        radiopharmaceutical_start_date_time=petsird.DateTime.parse("2024-02-29T23:30"),
        radionuclide_code_sequence=petsird.DICOMBasicCodeSequence(code_meaning="^18^Fluorine"),
    )
    exam = petsird.ExamInformation(
        start_of_acquisition=petsird.DateTime.parse("2024-03-01T00:10"),
        radiopharmaceuticals=[tracer],
    )
    header = petsird.Header(exam=exam)
    header.scanner.detection_efficiencies.calibration_factor = 8
    blocks = [petsird.TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock())]
    for number in range(4):
        made = [petsird.CoincidenceEvent(tof_idx=100 * number + n) for n in range(100)]
        block = petsird.EventTimeBlock(
            time_interval=petsird.TimeInterval(start=2000 + 500 * number, stop=2500 + 500 * number),
            prompt_events=[[made[:80]]],
            delayed_events=[[made[80:]]],
        )
        blocks.append(petsird.TimeBlock.EventTimeBlock(block))
    with petsird.BinaryPETSIRDWriter(str(tmp_path / "small.bin")) as writer:
        writer.write_header(header)
        writer.write_time_blocks(blocks)
    return tmp_path / "small.bin"


def by_the_library(path):
    with petsird.BinaryPETSIRDReader(str(path)) as reader:
        header, (bed, *blocks) = reader.read_header(), list(reader.read_time_blocks())
    assert isinstance(bed, petsird.TimeBlock.BedMovementTimeBlock)
    lists = [b.value.prompt_events[0][0] + b.value.delayed_events[0][0] for b in blocks]
    return header, [event.tof_idx for found in lists for event in found]


def test_safir_fields_and_its_reversed_delayed_bit(tmp_path):
    a, b = (255, 40_000, 15), (3, 179, 1)
    records = [safir_time(0), safir_event(a, b), safir_event(b, a, delayed=True), safir_time(9)]
    path = safir(tmp_path / "two.safir", records)
    assert events(path) == [(*a, *b, False), (*b, *a, True)]
    facts = describe(open_listmode(path))
    assert [facts[key] for key in ("prompts", "delayeds", "duration_s", "fraction")] == [
        1,
        1,
        0.01,
        1,
    ]


def test_the_public_safir_file_splits_into_parts_that_know_their_fraction(public_data, tmp_path):
    scan = open_listmode(public_data / "safir-listmode" / "coincidencesLM.clm.safir")
    assert scan.count()["prompts"] == 1408
    paths = [part["file"] for part in write_realizations(scan, Shares(0.25, 4), tmp_path)]
    assert paths[0].name == "coincidencesLM_r1.clm.safir"
    assert Counter(e for path in paths for e in events(path)) == Counter(events(scan.path))
    assert open_listmode(paths[3]).acquisition.fraction == 0.25
    assert open_listmode(paths[3]).count()["time_tags"] == scan.count()["time_tags"]


def test_a_safir_window_counts_from_a_clock_that_was_already_running(tmp_path):
    records = [
        r for ms in range(10) for r in (safir_time(2**40 + ms), safir_event((ms, 0, 0), (0, 0, 0)))
    ]
    scan = open_listmode(safir(tmp_path / "late.safir", records))
    (part,) = write_realizations(scan, Windows(0.3, 1, 0.01, start_s=0.004), tmp_path / "out")
    assert [event[0] for event in events(part["file"])] == [4, 5, 6]
    assert open_listmode(part["file"]).acquisition.duration_s == 0.003


def test_the_public_petsird_file_s_counts_and_crystals(example):
    facts = describe(example)
    assert (facts["time_blocks"], facts["prompts"]) == (6, 15_305)
    positions, pairs = example.crystal_positions_mm(), list(example.pairs())
    assert sum(len(chunk.index) for chunk in pairs) == 15_305
    scanner = example.file.header.scanner
    event = next(example.file.blocks()).value.prompt_events[1][0][0]
    for side, module_type in enumerate((1, 0)):
        found = petsird.helpers.expand_detection_bin(
            scanner, module_type, event.detection_bins[side]
        )
        box = petsird.helpers.geometry.get_detecting_box(scanner, module_type, found)
        centre = np.mean([corner.c for corner in box.corners], axis=0)
        np.testing.assert_allclose(positions[pairs[1].crystals[0, side, 0]], centre, atol=1e-3)


def test_petsird_shares_hold_each_event_once_and_scale_the_calibration(small_petsird, tmp_path):
    shares = Shares(0.25, 4, seed=5)
    parts = write_realizations(open_listmode(small_petsird), shares, tmp_path / "out")
    for realization, part in enumerate(parts):
        header, numbers = by_the_library(part["file"])
        assert numbers == np.flatnonzero(shares.assign(np.arange(400)) == realization).tolist()
        assert header.scanner.detection_efficiencies.calibration_factor == 2
    again = write_realizations(open_listmode(parts[0]["file"]), Shares(0.5, 1), tmp_path / "again")
    assert open_listmode(again[0]["file"]).acquisition.fraction == 0.125


def test_a_petsird_share_s_singles_predict_its_share_of_the_randoms(tmp_path):
    second = petsird.TimeInterval(start=0, stop=1000)
    events = petsird.EventTimeBlock(
        time_interval=second,
        prompt_events=[[[petsird.CoincidenceEvent()] * 200]],
        single_events=[[petsird.SingleEvent()] * 4000],
    )
    counted = petsird.SinglesHistogramTimeBlock(
        time_interval=second, singles_per_singles_unit_histogram=[[1]] * 3000 + [[10**6]]
    )
    with petsird.BinaryPETSIRDWriter(str(tmp_path / "scan.bin")) as writer:
        writer.write_header(petsird.Header())
        writer.write_time_blocks([petsird.TimeBlock.EventTimeBlock(events)])
        writer.write_time_blocks([petsird.TimeBlock.SinglesHistogramTimeBlock(counted)])
    scan = open_listmode(tmp_path / "scan.bin")
    for part in write_realizations(scan, Shares(0.2, 2), tmp_path / "out"):
        with petsird.BinaryPETSIRDReader(str(part["file"])) as reader:
            reader.read_header()
            events, counted = (block.value for block in list(reader.read_time_blocks()))
        *quiet, busy = np.ravel(counted.singles_per_singles_unit_histogram)
        kept = np.array([len(events.single_events[0]) / 4000, np.mean(quiet), busy / 10**6])
        np.testing.assert_allclose(kept**2, 0.2, rtol=0.1)  # randoms = 2 x window x singles^2


def test_a_petsird_window_is_a_later_shorter_scan(small_petsird, tmp_path):
    scan = open_listmode(small_petsird)
    (part,) = write_realizations(scan, Windows(0.5, 1, 2, start_s=0.5), tmp_path / "out")
    assert by_the_library(part["file"])[1] == list(range(100, 300))
    window = open_listmode(part["file"]).acquisition
    assert (window.duration_s, window.fraction, window.injection.delay_s) == (1, 1, 2402.5)
    assert (window.injection.activity_bq, window.injection.half_life_s) == (10e6, 6586.2)


@pytest.mark.parametrize("end", [7, 200, -900, -1])
def test_a_cut_off_petsird_file_is_refused(small_petsird, end):
    small_petsird.write_bytes(small_petsird.read_bytes()[:end])
    with pytest.raises(InputError, match="cut off"):
        open_listmode(small_petsird)


def test_without_the_extra_its_install_command_is_named(small_petsird, monkeypatch):
    monkeypatch.setitem(sys.modules, "petsird", None)
    with pytest.raises(InputError, match=r"pip install .*petsird"):
        open_listmode(small_petsird)
