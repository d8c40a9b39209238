from dataclasses import replace

import numpy as np
import pytest

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.listmode import open_listmode
from lowpet_data.reconstruction import Corrections, Settings, read_acquisition, reconstruct_scans
from lowpet_data.reconstruction.listmode_scanner import scanner_of
from lowpet_data.scanners import PRESETS
from lowpet_data.volume import Injection
from support import raw_formats as raw
from support.scanners import world_mm

EVENTS = raw.numbered_events()


def crystals_mm():
    """16 blocks of 20, clockwise from the top as seen from the feet. Ring 0 is the head's."""
    ring, block, place = np.indices((80, 16, 20)).reshape(3, -1)
    angle = np.radians(22.5 * block + 9.5 * 360 / 320)
    across, out = 1.63 * (place - 9.5), 84.8
    x, y = (
        -across * np.cos(angle) - out * np.sin(angle),
        out * np.cos(angle) - across * np.sin(angle),
    )
    return np.stack([x, y, 1.592 * (39.5 - ring)], axis=1)


def test_an_asymmetric_phantom_comes_back_in_place(tmp_path):
    rng = np.random.default_rng(0)
    centres, shares = np.array([[25, 8, 20], [-9, 30, -12], [4, -17, 3]]), [0.5, 0.3, 0.2]
    points = rng.normal(centres[rng.choice(3, 250_000, p=shares)], 1.5)
    source = raw.inveon(tmp_path, raw.detected(points, crystals_mm(), rng))
    own = scanner_of(open_listmode(source), PRESETS["inveon"])
    acquisition = read_acquisition([source], scanner=replace(own, max_ring_difference=10))
    settings = Settings(iterations=1, voxel_mm=(1.6, 1.6, 1.6))
    (image,) = reconstruct_scans(
        acquisition, settings, Corrections(attenuation=False, scatter=False)
    )
    places = np.moveaxis(world_mm(image), 0, -1)
    for centre, share in zip(centres, shares, strict=True):
        near = np.linalg.norm(places - centre, axis=-1) < 7
        found = np.average(places[near], axis=0, weights=image.data[near])
        assert found == pytest.approx(centre, abs=0.4)
        assert image.data[near].sum() / image.data.sum() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("edit", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")])
def test_the_header_gives_the_injection_and_a_share_scales_its_dose(tmp_path, edit):
    source = raw.inveon(tmp_path, EVENTS, edit(raw.INVEON_HEADER))
    scan = open_listmode(source)
    assert scan.acquisition.injection == Injection(9.25e6, 6586.2, 2400, 0.025, "F-18")
    assert scan.count() == {"prompts": 600, "delayeds": 100, "time_tags": 500, "other_tags": 3}
    lowpet.decimate(source, tmp_path / "out")
    lines = [line.strip() for line in (tmp_path / "out/scan_r2.lst.hdr").read_text().splitlines()]
    assert {"dose 0.05", "file_name scan_r2.lst", "model 5000"} <= set(lines)
    assert lines[:2] == ["#", "# Header file for data file scan.lst"]
    assert lines[-1] == "end_of_header"


def test_a_window_starts_later(tmp_path):
    source = raw.inveon(tmp_path, raw.numbered_events(ms=4000, per_ms=1))
    (part,) = lowpet.decimate(source, tmp_path / "out", start_s=3)["realizations"]
    injection = open_listmode(part["file"]).acquisition.injection
    assert (injection.delay_s, injection.activity_bq) == (2403, 9.25e6)


def test_events_in_crystals_that_do_not_exist_are_dropped(tmp_path):
    events = replace(EVENTS, a=np.where(np.arange(700) < 5, 25_600, 25_599), b=EVENTS.b + 321)
    (pairs,) = open_listmode(raw.inveon(tmp_path, events)).pairs()
    assert pairs.crystals.tolist() == [[[79, 319, 0], [1, 1, 0]]] * 695


@pytest.mark.parametrize("line", ["bed_motion 2", "acquisition_mode 5"])
def test_a_moving_bed_is_not_reconstructed(tmp_path, line):
    source = raw.inveon(tmp_path, EVENTS, f"{line}\n{raw.INVEON_HEADER}")
    with pytest.raises(InputError, match="moving bed"):
        lowpet.reconstruct(source, tmp_path / "image.nii")


def test_other_files_that_end_in_lst_are_refused(tmp_path):
    source = raw.inveon(tmp_path, EVENTS, raw.INVEON_HEADER.replace("5000", "2501"))
    with pytest.raises(InputError, match="Focus 120"):
        open_listmode(source)
    (tmp_path / "other.lst").write_bytes(np.random.default_rng(0).bytes(60_000))
    with pytest.raises(InputError, match="does not hold an Inveon's packets"):
        open_listmode(tmp_path / "other.lst")
