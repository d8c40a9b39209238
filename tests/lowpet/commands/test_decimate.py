import json

import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet_data.listmode import Shares, open_listmode
from support.listmode import TIME, addresses, numbered_words, petlink


def test_the_real_mmr_file_splits_into_five_that_hold_each_event_once(public_data, tmp_path):
    source = public_data / "mmr-listmode" / "small_listmode_file.l"
    result = lowpet.decimate(source, tmp_path)
    whole = np.fromfile(source, "<u4")
    parts = [np.fromfile(path, "<u4") for path in sorted(tmp_path.glob("*.l"))]
    events = np.concatenate([part[part < TIME] for part in parts])
    assert (len(parts), len(events)) == (5, 254_201)
    np.testing.assert_array_equal(np.sort(events), np.sort(whole[whole < TIME]))
    for part, entry in zip(parts, result["realizations"], strict=True):
        np.testing.assert_array_equal(part[part >= TIME], whole[whole >= TIME])
        assert entry["file"].name.endswith(".l.hdr.STIR")
        lines = entry["file"].read_text().splitlines()
        assert f"%total listmode word counts:={len(part)}" in lines
        assert "tracer activity at time of injection (Bq):=9300000" in lines
        assert "image duration (sec):=0.613" in lines


def test_a_file_of_many_chunks_is_dealt_in_order_as_the_seed_says(tmp_path):
    words = numbered_words(ms=600, per_ms=5000)
    lowpet.decimate(petlink(tmp_path, words), tmp_path / "out", fraction=0.3, seed=7)
    owners = Shares(0.3, 3, seed=7).assign(np.arange(len(words)))
    for realization in range(3):
        written = np.fromfile(tmp_path / "out" / f"scan_r{realization + 1}.l", "<u4")
        np.testing.assert_array_equal(written, words[(owners == realization) | (words >= TIME)])


def test_decimating_twice_multiplies_the_fraction_and_keeps_the_full_dose(tmp_path):
    first = lowpet.decimate(petlink(tmp_path), tmp_path / "a", fraction=0.5)["realizations"][0]
    second = lowpet.decimate(first["file"], tmp_path / "b")["realizations"][0]
    acquisition = open_listmode(second["file"]).acquisition
    assert (acquisition.fraction, acquisition.injection.activity_bq) == (0.1, 46.5e6)
    assert "%comment:=kept as it is" in second["file"].read_text()
    assert second["events"] == pytest.approx(500, abs=80)


def test_a_window_that_starts_after_zero_filters_each_event_by_time(tmp_path, capsys):
    header = petlink(tmp_path, numbered_words(ms=10_000, per_ms=60), seconds=10)
    assert main(["decimate", str(header), str(tmp_path / "out"), "--start-s", "3", "--json"]) == 0
    assert [p["start_s"] for p in json.loads(capsys.readouterr().out)["realizations"]] == [3, 5, 7]
    for number, start_s in enumerate((3, 5, 7), start=1):
        data = tmp_path / "out" / f"scan_r{number}.l"
        np.testing.assert_array_equal(addresses(data), 60_000 * start_s + np.arange(120_000))
        words = np.fromfile(data, "<u4")
        np.testing.assert_array_equal(words[words >> 29 == 4] - TIME, np.arange(2000))
        window = open_listmode(data).acquisition
        assert (window.duration_s, window.fraction) == (2, 1)
        assert (window.injection.activity_bq, window.injection.delay_s) == (46.5e6, 2400 + start_s)


def test_overwriting_removes_earlier_realisations_and_nothing_else(tmp_path):
    header, out = petlink(tmp_path, name="[1] #2.2024.l"), tmp_path / "out"
    lowpet.decimate(header, out)
    (out / "notes.txt").write_text("mine")
    lowpet.decimate(header, out, realizations=1, seed=1, overwrite=True)
    names = sorted(path.name for path in out.glob("[!.]*"))
    assert names == ["[1] #2.2024_r1.l", "[1] #2.2024_r1.l.hdr", "notes.txt"]
    assert open_listmode(out / names[1]).files[1] == out / names[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("scan.l out --realizations 6", "cannot be disjoint"),
        ("scan.l out --fraction 0.000001", "without events"),
        ("scan.l out --start-s 5", "does not fit"),
        ("scan.l .", "already exists"),
        ("scan.l scan.l.hdr --overwrite", "is a file"),
        ("gone.l out", "does not exist"),
        ("empty.l out", "is empty"),
        ("lone.l out", "needs its .hdr"),
    ],
)
def test_bad_input_leaves_nothing(tmp_path, monkeypatch, capsys, words, message):
    petlink(tmp_path)
    (tmp_path / "empty.l").touch()
    numbered_words().tofile(tmp_path / "lone.l")
    before = set(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    assert main(["decimate", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before
