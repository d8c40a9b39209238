import contextlib
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.listmode import find_listmode, open_listmode
from lowpet_data.listmode.gate_geometry import fit_crystals
from lowpet_data.scanners import load_scanner
from support import raw_formats as raw
from support.scanners import peak_mm

PLAIN = {"attenuation": False, "scatter": False}
HROOT = """ROOT header :=
name of data file := scan.root
Number of rings := 8
Number of detectors per ring := 96
Inner ring diameter (cm) := 11
Average depth of interaction (cm) := 0.5
Distance between rings (cm) := 0.4
number of Rsectors := 12
number of modules_Y := 2
number of modules_Z := 2
number of crystals_Y := 4
number of crystals_Z := 4
exclude random events := 0
end ROOT header :=
"""


def scanner(sectors=12, modules=(2, 2), crystals=(4, 4), first_deg=0, sense=1, rows=1):
    """IDs and centres, for crystals of 3.8 x 4 mm. Each pair is (transaxial, axial)."""
    sizes = sectors * rows, np.prod(modules), 1, np.prod(crystals)
    ids = np.indices(sizes).reshape(4, -1).T
    (row, sector), module, crystal = map(
        np.divmod, ids.T[[0, 1, 3]], (sectors, modules[0], crystals[0])
    )
    across = 3.8 * (crystal[1] + crystals[0] * module[1])
    along = 4.0 * (crystal[0] + crystals[1] * (module[0] + modules[1] * row))
    angle = np.radians(first_deg + sense * 360 * sector / sectors)
    radius = 3.93 * sectors * modules[0] * crystals[0] / (2 * np.pi)
    xy = (radius + 1j * (across - across.mean())) * np.exp(1j * angle)
    return ids, np.stack([xy.real, xy.imag, along - along.mean()], axis=1)


def simulation(folder, *, positions=True, **shape):
    rng, (ids, centres) = np.random.default_rng(0), scanner(**shape)
    events = raw.detected(rng.normal((14, -6, 3), 2, (30_000, 3)), centres, rng)
    columns = {"eventID1": np.arange(len(events.a)), "eventID2": np.arange(len(events.a)) | 1}
    for side, crystals in (("1", events.a), ("2", events.b)):
        levels = ("rsectorID", "moduleID", "submoduleID", "crystalID")
        columns |= {level + side: ids[crystals, n].astype("i4") for n, level in enumerate(levels)}
        hits = centres[crystals] + rng.uniform(-1.9, 1.9, (len(crystals), 3))
        columns |= {f"globalPos{a}{side}": hits[:, n] for n, a in enumerate("XYZ") if positions}
    return raw.gate(folder, events, columns)


@pytest.mark.parametrize("scanner_file", [None, "point_source.hroot"])
def test_the_real_simulation(public_data, tmp_path, scanner_file):
    source = public_data / "gate-root" / "point_source.root"
    pairs, randoms = open_listmode(source).pairs()
    assert (pairs.delayed.sum(), randoms.delayed.sum()) == (0, 66)  # it has no tree of delayeds
    assert lowpet.info(source)["prompts"] == len(pairs.index) == 30_000
    assert pairs.crystals[0].tolist() == [[415, 0, 0, 2], [61, 0, 0, 1]]
    assert np.bincount(pairs.crystals[:, 0, 3]).tolist() == [4761, 10221, 10235, 4783]
    given = scanner_file and source.with_name(scanner_file)
    lowpet.reconstruct(source, tmp_path / "point.nii", scanner=given, iterations=2, **PLAIN)
    assert np.linalg.norm(peak_mm(read_volume(tmp_path / "point.nii")) - (200, 0, 0)) < 2


def test_an_hroot_excludes_the_events_that_stir_does(public_data, tmp_path):
    (tmp_path / "point_source.root").symlink_to(public_data / "gate-root" / "point_source.root")
    text = (public_data / "gate-root" / "point_source.hroot").read_text()
    (tmp_path / "trues.hroot").write_text(text.replace("events := 0", "events := 1"))
    assert find_listmode(tmp_path) == [tmp_path / "trues.hroot"]
    (pairs,) = open_listmode(tmp_path / "trues.hroot").pairs()
    assert len(pairs.index) == 29_900


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"first_deg": 90, "sense": -1},
        {"sectors": 8, "modules": (1, 3), "crystals": (12, 5)},
        {"sectors": 30, "modules": (3, 1), "crystals": (1, 6)},
        {"sectors": 18, "modules": (1, 1), "crystals": (8, 8), "rows": 3},
    ],
)
def test_crystals_are_found_from_fewer_hits_than_would_reach_them_all(shape):
    rng, (ids, centres) = np.random.default_rng(0), scanner(**shape)
    hit = rng.integers(0, len(ids), len(ids))
    found_ids, found = fit_crystals(ids[hit], centres[hit] + rng.uniform(-1.9, 1.9, (len(hit), 3)))
    np.testing.assert_array_equal(found_ids, ids)
    np.testing.assert_allclose(found, centres, atol=0.5)


@pytest.mark.parametrize("fault", ["moving bed", "turning gantry", "off the axis"])
def test_hits_that_fit_no_fixed_rings_give_no_crystals(fault):
    ids, centres = (np.tile(each, (4, 1)) for each in scanner())
    drift, xy = np.repeat(np.arange(4), len(ids) // 4), centres[:, :2] @ (1, 1j)
    xy = xy * np.exp(0.2j * drift * (fault == "turning gantry")) + 9 * (fault == "off the axis")
    z = centres[:, 2] + 9 * drift * (fault == "moving bed")
    assert fit_crystals(ids, np.stack([xy.real, xy.imag, z], axis=1)) is None


def test_a_share_has_the_whole_scan_s_grid_and_scale(tmp_path):
    source = simulation(tmp_path, first_deg=90)
    share = lowpet.decimate(source, tmp_path / "out")["realizations"][0]["file"]
    lowpet.reconstruct(source, tmp_path / "a.nii", iterations=1, fraction=0.2, **PLAIN)
    lowpet.reconstruct(share, tmp_path / "b.nii", iterations=1, **PLAIN)
    full, drawn, written = (read_volume(tmp_path / f"{name}.nii") for name in ("a", "a_r1", "b"))
    assert peak_mm(full) == pytest.approx((14, -6, 3), abs=1)
    np.testing.assert_array_equal(written.affine, full.affine)
    np.testing.assert_allclose(written.data, drawn.data, rtol=1e-5)


def test_without_positions_the_hroot_gives_the_scanner(tmp_path):
    source = simulation(tmp_path, positions=False)
    with pytest.raises(InputError, match=r"give --scanner a \.hroot"):
        lowpet.reconstruct(source, tmp_path / "a.nii")
    (tmp_path / "scan.hroot").write_text(HROOT)
    share = lowpet.decimate(tmp_path / "scan.hroot", tmp_path / "out")["realizations"][0]["file"]
    assert "name of data file :=scan_r1.root" in share.read_text()
    lowpet.reconstruct(share, tmp_path / "a.nii", iterations=1, **PLAIN)
    assert peak_mm(read_volume(tmp_path / "a.nii")) == pytest.approx((14, -6, 3), abs=1)


def test_a_merged_file_in_no_order_is_cut_into_frames(tmp_path):
    (tmp_path / "scan.hroot").write_text(HROOT)
    rng, count = np.random.default_rng(0), 2000
    events = raw.Events(*[np.zeros(count)] * 2, rng.permutation(count), np.zeros(count, bool))
    sectors = rng.integers(0, 6, count)
    raw.gate(tmp_path, events, {"rsectorID1": sectors, "rsectorID2": sectors + 6})
    lowpet.reconstruct(tmp_path / "scan.hroot", tmp_path / "a.nii", frames="2x1", **PLAIN)
    assert read_volume(tmp_path / "a.nii").frame_count == 2


@pytest.mark.parametrize("ids", [np.full(700, "x"), np.full(700, np.nan), np.zeros(700, "i4") - 9])
def test_unusable_ids_are_refused(tmp_path, ids):
    (tmp_path / "scan.hroot").write_text(HROOT)
    raw.gate(tmp_path, raw.numbered_events(), {"rsectorID1": ids, "rsectorID2": ids})
    with pytest.raises(InputError, match=r"not of the type|no prompts"):
        lowpet.reconstruct(tmp_path / "scan.hroot", tmp_path / "a.nii")


def test_a_colon_in_a_name_is_part_of_the_name(tmp_path):
    source = raw.gate(tmp_path, raw.numbered_events(), name="run.root:a.root")
    assert lowpet.decimate(source, tmp_path / "http:out")["realizations"][0]["file"].is_file()


def test_without_the_extra_its_install_command_is_given(tmp_path, monkeypatch):
    source = raw.gate(tmp_path, raw.numbered_events())
    monkeypatch.setitem(sys.modules, "uproot", None)
    with pytest.raises(InputError, match=r'pip install "uproot[<>=.,\d]+"$'):
        open_listmode(source)


@settings(max_examples=60)
@given(
    st.sampled_from([line.split(" :=")[0] for line in HROOT.splitlines()]),
    st.sampled_from(["0", "-1", "1", "1e-320", "4999", "1e308", "nan", "0.5", "x"]),
)
def test_a_damaged_hroot_is_only_ever_an_input_error(tmp_path_factory, key, value):
    path = tmp_path_factory.mktemp("fuzz") / "a.hroot"
    path.write_text(f"{key} := {value}\n{HROOT}")
    with contextlib.suppress(InputError):
        assert load_scanner(path).live.shape == (8, 96)
