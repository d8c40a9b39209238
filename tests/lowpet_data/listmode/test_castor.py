import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.listmode import open_listmode
from lowpet_data.scanners import load_scanner
from support import raw_formats as raw
from support.scanners import peak_mm

EVENTS = raw.numbered_events()
HSCAN = "number of elements: 768\ncrystals size depth: 10\nmean depth of interaction: 7 # mm\n"


def places_mm(scanner, ids):
    ring, crystal = np.divmod(scanner.numbering[ids], scanner.crystals)
    return np.column_stack([scanner.crystal_xy_mm[crystal], scanner.ring_z_mm[ring]])


def geom_crystals_mm(radius=60):
    """`raw.GEOM`, worked out by hand."""
    across = [-12.5, -9, -5.5, -2, 2, 5.5, 9, 12.5]
    along = [-14.5, -10.5, -6.5, -2.5, 2.5, 6.5, 10.5, 14.5]
    z, angle, u = np.meshgrid(along, np.radians(range(15, 360, 30)), across, indexing="ij")
    x, y = u * np.cos(angle) + radius * np.sin(angle), radius * np.cos(angle) - u * np.sin(angle)
    return np.stack([x, y, z], axis=-1).reshape(-1, 3)


def test_the_file_that_castor_wrote(public_data, tmp_path):
    source = public_data / "castor" / "rep_1.cdh"
    (pairs,) = open_listmode(source).pairs()
    assert (len(pairs.index), lowpet.info(source)["duration_s"]) == (5874, 54)
    assert pairs.crystals[[0, -1], :, 0].tolist() == [[513, 1798], [448, 1610]]
    assert pairs.time_ms[[0, -1]].tolist() == [10, 53820]
    scanner = load_scanner(source.with_name("POINT_RING.geom"))
    expected = [(338, 0, -6), (0, 338, -6), (338, 0, -2)]
    np.testing.assert_allclose(places_mm(scanner, [0, 126, 504]), expected, atol=1e-6)
    lowpet.reconstruct(source, tmp_path / "point.nii", attenuation=False, scatter=False)
    assert np.linalg.norm(peak_mm(read_volume(tmp_path / "point.nii")) - (200, 0, 0)) < 2


def test_a_geom_and_a_lut_give_the_crystals_at_their_mean_depth(tmp_path):
    (tmp_path / "A.geom").write_text(raw.GEOM + "mean depth of interaction : 7\n")
    centres = geom_crystals_mm()
    np.hstack([centres, geom_crystals_mm(61) - centres]).astype("<f4").tofile(tmp_path / "B.lut")
    (tmp_path / "B.hscan").write_text(HSCAN)
    for name in ("A.geom", "B.lut", "B.hscan"):
        places = places_mm(load_scanner(tmp_path / name), np.arange(768))
        np.testing.assert_allclose(places, geom_crystals_mm(62), atol=1e-4)


def test_a_second_layer_follows_the_first(tmp_path):
    text = raw.GEOM.replace("layers : 1", "layers : 2").replace(": 55", ": 55,65")
    (tmp_path / "A.geom").write_text(text + "rotation direction: CCW")
    places = places_mm(load_scanner(tmp_path / "A.geom"), np.arange(2 * 768))
    expected = np.vstack([geom_crystals_mm(60), geom_crystals_mm(70)]) * (-1, 1, 1)
    np.testing.assert_allclose(places, expected, atol=1e-6)


def test_a_share_scales_the_rates_and_the_calibration_and_takes_its_scanner_along(tmp_path):
    rng = np.random.default_rng(0)
    events = raw.detected(rng.normal((14, -6, 3), 2, (40_000, 3)), geom_crystals_mm(), rng)
    source = raw.castor(tmp_path, events)
    share = lowpet.decimate(source, tmp_path / "out")["realizations"][0]["file"]
    records = np.fromfile(share.with_suffix(".cdf"), raw.CASTOR_FIELDS)
    assert (records["scatter"], records["randoms"]) == (pytest.approx(0.1), pytest.approx(0.05))
    lines = set(share.read_text().splitlines())
    assert {"Calibration factor: 15", f"Number of events: {len(records)}", "Isotope: F18"} <= lines
    sums = []
    for path, image in ((source, tmp_path / "full.nii"), (share, tmp_path / "share.nii")):
        lowpet.reconstruct(path, image, iterations=1, attenuation=False, scatter=False)
        assert peak_mm(read_volume(image)) == pytest.approx((14, -6, 3), abs=1)
        sums.append(read_volume(image).data.sum())
    assert sums[1] == pytest.approx(sums[0], rel=0.08)


def test_a_window_keeps_the_rates_and_gives_its_start(tmp_path):
    source = raw.castor(tmp_path, raw.numbered_events(60_000))
    last = lowpet.decimate(source, tmp_path / "out", by="time")["realizations"][-1]["file"]
    lines = set(last.read_text().splitlines())
    assert {"Start time (s): 60.08", "Duration (s): 0.02", "Calibration factor: 3"} <= lines
    assert set(np.fromfile(last.with_suffix(".cdf"), raw.CASTOR_FIELDS)["scatter"]) == {0.5}


def test_events_outside_the_header_s_times_give_their_own(tmp_path, caplog):
    source = raw.castor(
        tmp_path, raw.numbered_events(60_000), edit=lambda t: t.replace("60.0", "0")
    )
    parts = lowpet.decimate(source, tmp_path / "out", by="time")["realizations"]
    assert [part["events"] for part in parts] == [140] * 5
    assert "its events run from 60 to 60.099 s" in caplog.text


def test_an_event_of_several_lines_gives_one_that_is_used(tmp_path):
    extra = "Maximum number of lines per event: 3\nPOI correction flag: 0,0,1\n"
    source = raw.castor(tmp_path, EVENTS, flags=False, edit=lambda text: text + extra)
    records = np.zeros(700, [("ms", "<u4"), ("poi", "<f4", 2), ("used", "<u2"), ("ids", "<u4", 6)])
    records["used"], records["ids"] = 2, [1, 2, 3, 4, 999, 999]
    records.tofile(tmp_path / "scan.cdf")
    (pairs,) = open_listmode(source).pairs()
    assert pairs.crystals[..., 0].tolist() == [[1, 2], [3, 4]] * 350
    with pytest.raises(InputError, match="all its events at one time"):
        lowpet.decimate(source, tmp_path / "out", by="time")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("TOF information flag: 1", "", "check the flags"),
        ("list-mode", "histogram", "not PET list mode"),
        ("RING", "../RING", r"needs \.\./RING.geom"),
        ("Duration (s): 0.1", "", r"has no 'Duration \(s\)'"),
    ],
)
def test_a_bad_header_is_explained(tmp_path, old, new, message):
    source = raw.castor(tmp_path, EVENTS, edit=lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=message):
        lowpet.reconstruct(source, tmp_path / "image.nii")


@settings(max_examples=80)
@given(
    st.sampled_from([line.split(" :")[0] for line in raw.GEOM.splitlines()])
    | st.sampled_from(["rsectors nbZShift", "mean depth of interaction", "rsectors angular span"]),
    st.sampled_from(["", "0", "-1", "1", "1e-320", "4999", "1e308", "nan", "2,3", "0.5", "x"]),
)
def test_a_damaged_geom_is_only_ever_an_input_error(tmp_path_factory, key, value):
    path = tmp_path_factory.mktemp("fuzz") / "A.geom"
    path.write_text(f"{key}: {value}\n{raw.GEOM}")
    with contextlib.suppress(InputError):
        assert np.isfinite(load_scanner(path).crystal_xy_mm).all()
