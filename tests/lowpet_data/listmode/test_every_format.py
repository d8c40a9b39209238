"""What holds for each of the formats that scanners and simulators write."""

import contextlib
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.listmode import (
    PetlinkScan,
    Shares,
    Windows,
    describe,
    find_listmode,
    is_unreadable,
    open_listmode,
    records,
    subject_name,
    write_realizations,
)
from lowpet_data.preparation.discovery import find_subjects
from lowpet_data.reconstruction.listmode_scanner import scanner_of
from support import raw_formats as raw

FORMATS = {
    **{
        f"{wrapping}-{bits}": (
            partial(raw.siemens, wrapping=wrapping, bits=bits),
            partial(raw.read_siemens, bits=bits),
        )
        for wrapping, bits in [
            *(("single", 32), ("implicit", 32), ("pair", 32), ("ptd", 32)),
            *(("bare", 64), ("single", 64), ("ptd", 64)),
        ]
    },
    "inveon": (raw.inveon, raw.read_inveon),
    "headless inveon": (partial(raw.inveon, header=None), raw.read_inveon),
    "castor": (raw.castor, raw.read_castor),
    "gate": (raw.gate, raw.read_gate),
}
each_format = pytest.mark.parametrize("kind", FORMATS)
# The last overflows PETLINK's clock, and the Inveon's is tried below.
CLOCKS_MS = [0, 6_664_894, 2**29 - 30]


@pytest.fixture(autouse=True)
def _many_chunks(monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_BYTES", 512)


@each_format
def test_five_shares_hold_each_event_once_and_every_tag(tmp_path, kind):
    write, read = FORMATS[kind]
    source = write(tmp_path, raw.numbered_events(6_664_894))
    parts = lowpet.decimate(source, tmp_path / "out")["realizations"]
    events, tags = read(source)
    shares = [read(part["file"]) for part in parts]
    assert sorted(event for own, _ in shares for event in own) == sorted(events)
    for part, (own, own_tags) in zip(parts, shares, strict=True):
        facts = lowpet.info(part["file"])
        assert own_tags == tags
        assert facts["prompts"] + facts["delayeds"] == part["events"] == len(own)
        assert len(own) == pytest.approx(140, abs=40)
        assert (facts["fraction"], facts["duration_s"]) == (0.2, 0.1)
        assert facts["injection"] == pytest.approx(lowpet.info(source)["injection"])
    again = lowpet.decimate(parts[0]["file"], tmp_path / "again", fraction=0.5, seed=1)
    assert lowpet.info(again["realizations"][0]["file"])["fraction"] == 0.1


@pytest.mark.parametrize(
    ("kind", "clock_ms"),
    [*((kind, ms) for kind in FORMATS for ms in CLOCKS_MS), ("inveon", 2**32 // 5 - 30)],
)
def test_five_windows_hold_their_own_events_whatever_the_clock(tmp_path, kind, clock_ms):
    write, read = FORMATS[kind]
    source = write(tmp_path, raw.numbered_events(clock_ms))
    parts = lowpet.decimate(source, tmp_path / "out", by="time")["realizations"]
    events, tags = read(source)
    in_time_order = sorted(events, key=lambda row: row[1]) if kind == "gate" else events
    for n, part in enumerate(parts):
        assert sorted(read(part["file"])[0]) == sorted(in_time_order[140 * n : 140 * (n + 1)])
        scan = open_listmode(part["file"])
        assert (scan.acquisition.duration_s, scan.acquisition.fraction) == (0.02, 1)
        if hasattr(scan, "stream"):
            assert (scan.stream.origin(), scan.stream.duration_s()) == (0, 0.02)
    assert sum(len(read(part["file"])[1]) for part in parts) == len(tags)


@pytest.mark.parametrize("kind", ["inveon", "castor", "gate"])
def test_pairs_have_their_times_and_the_shares_that_decimation_writes(tmp_path, kind):
    events = raw.numbered_events(6_664_894)
    source = FORMATS[kind][0](tmp_path, events)

    def rows(path):
        chunks = list(open_listmode(path).pairs())
        columns = [
            [c.index, c.time_ms, c.delayed, *c.crystals.reshape(len(c.index), -1).T] for c in chunks
        ]
        return np.concatenate(columns, axis=1).T

    whole = rows(source)
    assert sorted(whole[:, 1]) == events.ms.tolist()
    assert whole[:, 2].sum() == (0 if kind == "castor" else 100)
    first = lowpet.decimate(source, tmp_path / "out", seed=3)["realizations"][0]["file"]
    drawn = Shares(0.2, 5, seed=3).assign(whole[:, 0]) == 0
    np.testing.assert_array_equal(rows(first)[:, 1:], whole[drawn, 1:])


@each_format
def test_a_scan_is_found_once_and_opens_by_any_of_its_files(tmp_path, kind):
    source = FORMATS[kind][0](tmp_path, raw.numbered_events())
    (tmp_path / "subjects.lst").write_bytes(b"m01\r\nm02\r\n" * 50)
    assert find_listmode(tmp_path) == [source] == lowpet.info(tmp_path)["list_mode"]
    assert not any(map(is_unreadable, tmp_path.iterdir()))
    for file in filter(lambda file: file.exists(), open_listmode(source).files):
        assert open_listmode(file).path == source


def test_prepare_finds_a_subject_in_each_format(tmp_path):
    for name, (write, _) in FORMATS.items():
        (tmp_path / name).mkdir()
        write(tmp_path / name, raw.numbered_events())
    assert {each.name: len(each.beds) for each in find_subjects(tmp_path)} == dict.fromkeys(
        FORMATS, 1
    )


@each_format
@settings(max_examples=20)
@given(st.data())
def test_damage_is_only_ever_an_input_error(tmp_path_factory, kind, data):
    folder = tmp_path_factory.mktemp("fuzz")
    source = FORMATS[kind][0](folder, raw.numbered_events(ms=4))
    victim = data.draw(st.sampled_from(sorted(folder.iterdir())))
    stored = bytearray(victim.read_bytes())
    for at in data.draw(st.lists(st.integers(0, len(stored) - 1), max_size=4)):
        junk = data.draw(
            st.binary(min_size=1, max_size=4) | st.sampled_from([b"-", b"9e99", b"\n"])
        )
        stored[at : at + len(junk)] = junk
    victim.write_bytes(stored[: data.draw(st.none() | st.integers(0, len(stored)))])
    use_fully(source, folder)


def use_fully(source, folder):
    find_listmode(folder), is_unreadable(source), subject_name(source)
    with contextlib.suppress(InputError):
        scan = open_listmode(source)
        events = sum(describe(scan)[kind] for kind in ("prompts", "delayeds"))
        with contextlib.suppress(InputError):
            if not isinstance(scan, PetlinkScan):
                list(scan.pairs())
            scanner_of(scan, None)
        for name, split in (
            ("a", lambda: Shares(0.5, 2)),
            ("b", lambda: Windows(0.5, 2, scan.acquisition.duration_s)),
        ):
            parts = write_realizations(scan, split(), folder / name)
            assert sum(part["events"] for part in parts) == events


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("LIST0000.BLF", b"\x89HDF\r\n\x1a\n"),
        ("LIST0000.BLF", b"\xff\xfe\0\0"),
        ("renamed", b"\x89HDF\r\n\x1a\n\0\0HeaderData"),
    ],
)
def test_ge_s_rdf_is_refused_by_name(tmp_path, name, start):
    (tmp_path / name).write_bytes(start + bytes(999))
    with pytest.raises(InputError, match=r"GE's RDF.*pairs from those frames"):
        lowpet.info(tmp_path / name)
