"""List mode cut into time frames."""

import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowpet
from lowpet.cli import main
from lowpet_data import listmode
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction.framing import consecutive_frames, frame_events
from lowpet_data.text.schedule import frame_lengths_ms
from lowpet_data.volume import Frame, Injection
from support.listmode import safir, safir_event, safir_time
from support.scanners import TINY, TINY_KEYS, blob, cylinder, write_scan

HALF_LIFE_S = 30
GRID = Grid.covering(TINY)


def write_timed(path, times_ms, addresses, duration_s):
    """One time tag before each run of prompts with one time."""
    starts = np.flatnonzero(np.diff(times_ms, prepend=-1))
    words = np.insert(addresses | listmode.PROMPT_BIT, starts, listmode.TIME_TAG | times_ms[starts])
    binning = listmode.Binning(TINY.radial_bins, TINY.views, TINY.rings, TINY.max_ring_difference)
    facts = listmode.BedAcquisition(
        duration_s, injection=Injection(1e7, HALF_LIFE_S, 0), started=datetime(2024, 5, 6)
    )
    acquisition = listmode.BedAcquisition(**vars(facts) | {"binning": binning})
    return listmode.write_petlink(path, [np.r_[listmode.TIME_TAG, words]], acquisition)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """60 s: nothing for 5 s, then a spot, and from 20 s a cylinder around it, all decaying."""
    folder, rng = tmp_path_factory.mktemp("frames"), np.random.default_rng(0)
    (folder / "tiny.json").write_text(json.dumps(TINY_KEYS))
    times, addresses = [], []
    for image, start_s, rate in ((blob(GRID, (8, 0, 0), 3), 5, 8e3), (cylinder(GRID, 20), 20, 4e4)):
        chance = Projector(TINY, GRID).forward(image).transpose(1, 0, 2).ravel().astype(float)
        seconds = rng.uniform(start_s, 60, rng.poisson(rate * (60 - start_s)))
        seconds = seconds[rng.random(len(seconds)) < 2 ** (-seconds / HALF_LIFE_S)]
        times.append((1000 * seconds).astype(int))
        addresses.append(rng.choice(chance.size, len(seconds), p=chance / chance.sum()))
    order = np.argsort(np.concatenate(times))
    write_timed(
        folder / "scan.l", *(np.concatenate(each)[order] for each in (times, addresses)), 60
    )
    return folder


def reconstructed(folder, out, source="scan.l", **options):
    options = {"scanner": folder / "tiny.json", "iterations": 2} | options
    return read_volume(lowpet.reconstruct(folder / source, out, **options)["image"])


@pytest.mark.parametrize("algorithm", ["osem", "bsrem"])
def test_frames_are_corrected_for_decay_and_keep_their_times(folder, tmp_path, algorithm):
    in_air = {"attenuation": False, "scatter": False, "algorithm": algorithm}
    volume = reconstructed(folder, tmp_path / "4d.nii", frames="2x5,2x10,30", **in_air)
    assert volume.frames == tuple(map(Frame, (0, 5, 10, 20, 30), (5, 5, 10, 10, 30)))
    empty, *totals = volume.data.sum(axis=(0, 1, 2))
    assert empty == 0
    assert totals[1] == pytest.approx(totals[0], rel=0.03)
    assert totals[3] == pytest.approx(totals[2], rel=0.02)
    assert totals[2] > 4 * totals[1]


def test_one_frame_is_the_static_image_and_a_realisation_is_decimates(folder, tmp_path):
    static = reconstructed(folder, tmp_path / "static.nii")
    one = reconstructed(folder, tmp_path / "one.nii", frames="1min")
    assert np.abs(one.frame(0) - static.data).max() < 1e-4 * static.data.max()
    options = {"frames": [20, 40], "attenuation": False, "scatter": False}
    reconstructed(folder, tmp_path / "4d.nii", fraction=0.3, realizations=2, **options)
    part = lowpet.decimate(folder / "scan.l", tmp_path / "low", fraction=0.3)["realizations"][1]
    low = reconstructed(folder, tmp_path / "low.nii", part["file"], **options).data
    assert np.abs(read_volume(tmp_path / "4d_r2.nii").data - low).max() < 1e-4 * low.max()


def test_an_early_frame_is_corrected_for_the_whole_bodys_attenuation(folder, tmp_path):
    corrected, plain = (
        reconstructed(folder, tmp_path / f"{on}.nii", frames="20,40", attenuation=on, scatter=False)
        for on in (True, False)
    )
    # Lines through the spot cross about 38 mm of water.
    gain = corrected.frame(0).sum() / plain.frame(0).sum()
    assert gain == pytest.approx(np.exp(0.0096 * 38), rel=0.06)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(0, 9))
def test_each_event_is_counted_in_its_own_frame(tmp_path_factory, lengths_ms, seed):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(200, size=70_000))
    # Most share a bin, so that its count outgrows one byte.
    addresses = rng.integers(50, size=len(times)) * (rng.random(len(times)) < 0.1)
    path = write_timed(tmp_path_factory.mktemp("each") / "scan.l", times, addresses, 0.2)
    events = frame_events(listmode.open_listmode(path), TINY, consecutive_frames(lengths_ms))
    edges = np.cumsum([0, *lengths_ms])
    for frame in range(len(lengths_ms)):
        own = addresses[(edges[frame] <= times) & (times < edges[frame + 1])]
        counts = events.counts(frame)[0][0].transpose(1, 0, 2).ravel()
        assert (counts == np.bincount(own, minlength=counts.size)).all()
    assert events.total().sum() == np.count_nonzero(times < edges[-1])


def test_a_format_that_names_crystals_is_cut_by_its_own_clock(tmp_path):
    prompt, delayed = (safir_event((1, 0, 0), (2, 48, 0), late) for late in (False, True))
    records = [safir_time(5000), prompt, safir_time(5001), prompt, prompt, safir_time(5002)]
    scan = listmode.open_listmode(safir(tmp_path / "a.safir", [*records, delayed, prompt]))
    events = frame_events(scan, TINY, consecutive_frames([2, 1]))
    assert [events.counts(n)[0].sum(axis=(1, 2, 3)).tolist() for n in (0, 1)] == [[3, 0], [1, 1]]


@pytest.mark.parametrize(
    "typed", ["2x10,60", "2X10s, 1 min", "2 x 10; 60.0", "2*10+1x60", ["2", "x", "10", "60"]]
)
def test_a_schedule_as_people_type_it(typed):
    assert frame_lengths_ms(typed) == [10_000, 10_000, 60_000]


@pytest.mark.parametrize(
    ("source", "frames", "cause"),
    [
        ("scan.l", "7x10", "adds up to 70 s, but"),
        ("scan.l", "0x10", "one frame or more"),
        ("scan.l", "6x-10", "such as 6x10,4x60: found '6x-10'"),
        ("scan.l", "9999x1ms", "more than 2000"),
        ("untimed.l", "2x30", "no time tags"),
        ("reset.l", "2x30", "run backwards"),
        ("beds", "2x30", "one bed's list mode"),
    ],
)
def test_refusals(folder, tmp_path, capsys, source, frames, cause):
    ones = np.ones(TINY.sinogram_shape, int)
    write_scan(tmp_path / "untimed.l", ones)
    write_timed(tmp_path / "reset.l", np.array([1, 40_000, 2, 59_000]), np.zeros(4, int), 60)
    (tmp_path / "beds").mkdir()
    for position_mm in (0, 20):
        write_scan(tmp_path / "beds" / f"{position_mm}.l", ones, bed_position_mm=position_mm)
    source = (folder if source == "scan.l" else tmp_path) / source
    words = [source, tmp_path / "out.nii", "--scanner", folder / "tiny.json", "--frames", frames]
    assert main(["reconstruct", *map(str, words)]) != 0
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out.nii").exists()


def test_the_last_frame_ends_with_a_scan_that_stopped_a_moment_early(folder, tmp_path):
    volume = reconstructed(folder, tmp_path / "4d.nii", frames="30,30.5", iterations=1)
    assert volume.frames[-1] == Frame(30, 30)
    with pytest.raises(InputError, match="lasts 60 s"):
        reconstructed(folder, tmp_path / "long.nii", frames="30,32")
