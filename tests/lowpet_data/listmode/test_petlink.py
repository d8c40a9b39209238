import contextlib
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowpet_data.errors import InputError
from lowpet_data.listmode import (
    BedAcquisition,
    Binning,
    Shares,
    Windows,
    describe,
    is_listmode,
    open_listmode,
    write_petlink,
    write_realizations,
)
from lowpet_data.volume import Injection
from support.listmode import HEADER, TIME, addresses, numbered_words, petlink


@pytest.mark.parametrize("name", ["small_listmode_file.l", "PET_ACQ_small.l.hdr.STIR"])
def test_the_real_mmr_file_by_either_name(public_data, name, caplog):
    facts = describe(open_listmode(public_data / "mmr-listmode" / name))
    counts = [facts[key] for key in ("prompts", "delayeds", "time_tags", "other_tags")]
    assert counts == [218_881, 35_320, 613, 2]
    assert facts["duration_s"] == 0.613
    assert facts["sinogram"]["sinograms"] == 4084
    assert facts["injection"]["delay_s"] == 53 * 60 + 35
    assert "its header says 331,257,106" in caplog.text


def test_the_span_11_table_is_the_mmr_s():
    binning = Binning(344, 252, rings=64, max_ring_difference=60, span=11)
    assert binning.segment_table == [127, 115, 115, 93, 93, 71, 71, 49, 49, 27, 27]


@pytest.mark.parametrize(
    "edit",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(":=", "  :=\t"),
        lambda text: text.replace("2024:03:01", "2024-3-1").replace("-12.5", "-12,5"),
        lambda text: text.replace(":= scan.l", r":= C:\data\scan.l"),
        lambda text: text.replace(":= scan.l", ":= before_renaming.l"),
    ],
)
def test_a_header_as_people_save_it_with_the_injection_on_the_day_before(tmp_path, edit):
    assert open_listmode(petlink(tmp_path, edit=edit)).acquisition == BedAcquisition(
        duration_s=0.1,
        injection=Injection(46.5e6, 6586.2, delay_s=2400, isotope="F-18"),
        started=datetime(2024, 3, 1, 0, 10),
        bed_position_mm=-12.5,
        scanner="2008",
        binning=Binning(9, 8, rings=4, max_ring_difference=3),
    )


@given(
    st.floats(0.001, 1),
    st.floats(1e3, 1e9),
    st.integers(-600, 10**6),
    st.integers(1, 9),
    st.integers(1, 6000),
)
def test_what_is_written_is_read_back(tmp_path_factory, fraction, dose, delay, pieces, size):
    words, binning = numbered_words(), Binning(9, 8, 6, 4, span=3)
    injection = Injection(dose, 1221.8, delay, 0.025, "C-11", "raclopride")
    written = BedAcquisition(60, fraction, injection, datetime(2025, 1, 2), 0.99, 4.2, "x", binning)
    data = tmp_path_factory.mktemp("petlink") / "a $b #1.l"
    scan = open_listmode(write_petlink(data, np.array_split(words, pieces), written))
    read = scan.acquisition
    assert (read.fraction, read.injection.activity_bq) == pytest.approx((fraction, dose))
    assert (read.started, read.injection.delay_s) == (written.started, delay)
    assert (read.binning, read.duration_s, read.bed_position_mm) == (binning, 60, 4.2)
    for first, chunk in scan.chunks(size):
        np.testing.assert_array_equal(chunk, words[first : first + size])


def test_a_line_break_in_a_name_starts_no_key(tmp_path):
    sly = BedAcquisition(1, scanner="x\nimage duration (sec):=999")
    header = write_petlink(tmp_path / "a.l", [numbered_words()], sly)
    assert open_listmode(header).acquisition.duration_s == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(bits):=32", "(bits):=64", "64-bit"),
        ("views:=8", "views:=9e9", "from 1 to 4096"),
        ("2024:03:01", "01/03/2024", "yyyy:mm:dd"),
        ("4.65e+007", "much", "should be a number"),
        ("(sec):=0.1", "(sec):=1e300", "past PETLINK's"),
    ],
)
def test_a_bad_header_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        open_listmode(petlink(tmp_path, edit=lambda text: text.replace(old, new)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.write_bytes(data.read_bytes()[:-1]), "middle of a word"),
        (lambda data: data.write_bytes(b""), "no events"),
        (lambda data: data.write_bytes(b"text, not words!"), "no time tags"),
        (lambda data: data.unlink(), "missing"),
    ],
)
def test_a_bad_data_file_is_refused(tmp_path, damage, message):
    header = petlink(tmp_path)
    damage(tmp_path / "scan.l")
    with pytest.raises(InputError, match=message):
        open_listmode(header)


def test_an_image_header_and_a_stray_file_are_not_list_mode(tmp_path):
    petlink(tmp_path)
    (tmp_path / "image.hdr").write_text("!INTERFILE :=\nname of data file := image.v\n")
    (tmp_path / "image.v").write_bytes(bytes(8))
    found = [path.name for path in sorted(tmp_path.iterdir()) if is_listmode(path)]
    assert found == ["scan.l", "scan.l.hdr"]


@settings(max_examples=60)
@given(
    st.integers(0, HEADER.count("\n") - 1),
    st.sampled_from(
        ["", "0", "-1", "1e-320", "1e308", "nan", "1/0", "9999:12:31", "24:00", "\0", ".."]
    )
    | st.text(max_size=12).filter(str.isprintable),
    st.none() | st.lists(st.integers(0, 2**32 - 1), max_size=30),
)
def test_damage_is_only_ever_an_input_error(tmp_path_factory, line, value, words):
    def edit(text):
        lines = text.splitlines()
        lines[line] = lines[line].partition(":=")[0] + ":=" + value
        return "\n".join(lines)

    folder = tmp_path_factory.mktemp("fuzz")
    header = petlink(folder, None if words is None else np.array(words, "<u4"), edit=edit)
    with contextlib.suppress(InputError):
        scan = open_listmode(header)
        events = sum(describe(scan)[kind] for kind in ("prompts", "delayeds"))
        for name, split in (
            ("a", Shares(0.5, 2)),
            ("b", Windows(0.5, 2, scan.acquisition.duration_s)),
        ):
            parts = write_realizations(scan, split, folder / name)
            assert sum(part["events"] for part in parts) == events


@pytest.mark.parametrize("first_ms", [500, 6_664_894, (1 << 29) - 30])
def test_windows_count_from_a_clock_that_was_already_running(tmp_path, first_ms):
    words = numbered_words()
    tags = words >> 29 == TIME >> 29
    words[tags] = TIME + (np.arange(100) + first_ms) % (1 << 29)
    scan = open_listmode(petlink(tmp_path, words, seconds=0))
    assert scan.acquisition.duration_s == 0.1
    write_realizations(scan, Windows(0.5, 2, 0.1), tmp_path / "halves")
    for half in (0, 1):
        path = tmp_path / "halves" / f"scan_r{half + 1}.l"
        assert addresses(path).tolist() == list(range(2500 * half, 2500 * (half + 1)))
        assert np.fromfile(path, "<u4")[0] == TIME


def test_a_clock_that_is_reset_gives_no_windows(tmp_path):
    scan = open_listmode(petlink(tmp_path, np.tile(numbered_words(50), 2)))
    with pytest.raises(InputError, match="run backwards"):
        write_realizations(scan, Windows(0.5, 2, 0.1), tmp_path / "halves")


def test_zones_and_units_in_the_keys_survive_decimation(tmp_path):
    def edit(text):
        text = text.replace("GMT+00:00):=00:10", "GMT+05:30):=05:40")
        return text.replace("(Bq):=4.65e+007", "(MBq):=46.5")

    scan = open_listmode(petlink(tmp_path, seconds=100, edit=edit))
    (share,) = write_realizations(scan, Shares(0.5, 1), tmp_path / "share")
    assert "(MBq):=23.25" in share["file"].read_text()
    for each in (scan, open_listmode(share["file"])):
        injection = each.acquisition.injection
        assert (injection.delay_s, injection.activity_bq) == (2400, 46.5e6)
