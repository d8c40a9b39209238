import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.listmode import open_listmode
from lowpet_data.reconstruction import read_acquisition
from lowpet_data.scanners import load_scanner
from support import raw_formats as raw
from support.scanners import peak_mm, world_mm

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


def scan_with_randoms(folder, *, stated):
    """A source in the middle, under randoms that are uneven and fall to a third half-way."""
    rng, crystals = np.random.default_rng(0), geom_crystals_mm()
    trues = raw.detected(rng.normal(0, 4, (150_000, 3)), crystals, rng)
    singles = 1 + 0.5 * np.cos(np.arange(768) / 96 * 2 * np.pi) + 0.1 * (np.arange(768) // 96)
    a, b = np.triu_indices(768, 1)
    parts = [(trues.a, trues.b, trues.ms)]
    for start_ms, level in ((0, 9), (50, 3)) if stated is not None else ():
        counts = rng.poisson(0.05 * level * singles[a] * singles[b])
        ms = rng.integers(start_ms, start_ms + 50, counts.sum())
        parts.append((a.repeat(counts), b.repeat(counts), ms))
    a, b, ms = np.concatenate(parts, axis=1)
    a, b, ms = (each[ms.argsort()] for each in (a, b, ms))
    folder.mkdir()
    source = raw.castor(folder, raw.Events(a, b, ms, ms < 0), flags=bool(stated))
    if stated:
        records = np.memmap(folder / "scan.cdf", raw.CASTOR_FIELDS)
        records["randoms"] = np.where(ms < 50, 9, 3) * singles[a] * singles[b]
        records.flush()
    return source


def test_stated_randoms_are_taken_out_of_every_dose_and_frame(tmp_path):
    sources = [scan_with_randoms(tmp_path / str(s), stated=s) for s in (None, True, False)]

    def activities(source, **options):
        options |= {"attenuation": False, "scatter": False, "overwrite": True, "iterations": 8}
        lowpet.reconstruct(source, tmp_path / "a.nii", fraction=0.5, realizations=1, **options)
        images = [read_volume(tmp_path / name) for name in ("a.nii", "a_r1.nii")]
        middle = np.linalg.norm(world_mm(images[0]), axis=0) < 14
        return np.ravel([image.data[middle].sum(axis=0) for image in images])

    truth = activities(sources[0])[0]
    # Under so many randoms OSEM moves a few percent into the air, even if it knows each of them.
    np.testing.assert_allclose(activities(sources[1]), truth, rtol=0.05)
    np.testing.assert_allclose(activities(sources[1], frames=["2x0.05"]), truth, rtol=0.08)
    assert activities(sources[2])[0] > 1.1 * truth
    scanner = load_scanner(tmp_path / "True/RING.geom")
    without, bed = (read_acquisition([s], scanner=scanner).beds[0] for s in sources[:2])
    randoms, [fitted] = bed.prompts[0] - without.prompts[0], bed.delayeds
    assert fitted.sum() == pytest.approx(randoms.sum(), rel=0.01)
    assert np.mean((randoms - fitted) ** 2 / fitted) < 1.04  # they differ by Poisson noise alone


@pytest.mark.parametrize(
    ("flags", "randoms", "units"),
    [(True, True, "Bq/mL"), (False, True, "PROPCPS"), (False, False, "Bq/mL")],
)
def test_an_image_with_unknown_randoms_is_not_in_bq_per_ml(tmp_path, flags, randoms, units):
    rng = np.random.default_rng(0)
    events = raw.detected(rng.normal(0, 5, (40_000, 3)), geom_crystals_mm(), rng)
    source, image = raw.castor(tmp_path, events, flags=flags), tmp_path / "a.nii"
    lowpet.reconstruct(source, image, iterations=1, calibration=2, randoms=randoms)
    assert read_volume(image).units == units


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
