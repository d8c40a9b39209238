import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import SUV, Frame
from support.scanners import INJECTION, TINY_KEYS, blob_counts, peak_mm, write_scan

CENTRE_MM = (10, -6, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.json").write_text(json.dumps(TINY_KEYS))
    write_scan(Path("scan.l"), blob_counts(CENTRE_MM, 3e5))


def image(source, out="image.nii", **options):
    return read_volume(lowpet.reconstruct(source, out, scanner="tiny.json", **options)["image"])


def test_defaults_correct_what_the_scan_allows_and_claim_no_more(capsys):
    assert main(["reconstruct", "scan.l", "my #1", "--scanner", "tiny.json", "--json"]) == 0
    volume = read_volume(json.loads(capsys.readouterr().out)["image"])
    assert Path("my #1.nii.gz").is_file()
    assert peak_mm(volume) == pytest.approx(CENTRE_MM, abs=0.5)
    assert (volume.units, volume.frames, volume.injection) == (
        "PROPCPS",
        (Frame(0, 60),),
        INJECTION,
    )
    assert volume.history[1] == "corrected for decay, attenuation (segmentation), scatter"
    with pytest.raises(InputError):
        in_units(volume, SUV)


@pytest.mark.parametrize("algorithm", ["osem", "bsrem"])
def test_a_decimated_scan_has_the_full_doses_suv(algorithm):
    options = {"calibration": 1e5, "algorithm": algorithm, "iterations": 3, "randoms": False}
    full = image("scan.l", fraction=0.2, realizations=2, seed=4, **options)
    parts = lowpet.decimate("scan.l", "low", fraction=0.2, seed=4)["realizations"]
    low = image(parts[1]["file"], "low.nii", **options)
    assert in_units(low, SUV).data.sum() == pytest.approx(in_units(full, SUV).data.sum(), rel=0.02)
    np.testing.assert_allclose(read_volume("image_r2.nii").data, low.data, rtol=1e-4)


@pytest.mark.parametrize(
    ("code", "expected"),
    [("FFS", (-10, -6, -3)), ("hfp", (-10, 6, 3)), ("FFP", (10, 6, -3)), ("HFDR", (6, 10, 3))],
)
def test_the_image_follows_the_subjects_orientation(code, expected):
    write_scan(Path("scan.l"), blob_counts(CENTRE_MM, 3e4), keys={"%patient orientation": code})
    assert peak_mm(image("scan.l", iterations=1)) == pytest.approx(expected, abs=1)


def test_a_folders_beds_are_placed_and_corrected_for_decay():
    Path("mouse").mkdir()
    Path("mouse/subject.json").write_text('{"calibration": 100, "weight_kg": 0.02}')
    later = datetime(2024, 5, 6, 13, 49, 46)  # one half-life
    write_scan(Path("mouse/a.l"), blob_counts((0, 0, 0), 5e4), bed_position_mm=40, started=later)
    write_scan(Path("mouse/b.l"), blob_counts((0, 0, 0), 1e5))
    volume = image("mouse", attenuation=False)
    first, second = (half.sum() for half in np.array_split(volume.data, 2, axis=2))
    assert second == pytest.approx(first, rel=0.03)
    assert volume.injection.weight_kg == 0.02


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.l out", "absent.l"),
        ("tiny.json out", "tiny.json"),
        ("scan.l out", "unknown scanner, 'tiny'"),
        ("scan.l out --scanner xtrem", "unknown scanner 'xtrem'"),
        ("scan.l out --scanner xtrim", "has 8 rings and 48 views"),
        ("scan.l out.png", "does not write"),
        ("scan.l out --scanner tiny.json --subsets 49", "48 views"),
        ("scan.l out --scanner tiny.json --iterations 0", "iterations"),
        ("scan.l out --scanner tiny.json --voxel-mm 0.001", "from 0.39 to 39.3 mm"),
        ("scan.l out --scanner tiny.json --calibration -1", "calibration"),
        ("scan.l out --scanner tiny.json --cylinder-bq-ml 5", "needs its scan"),
        ("scan.l out --scanner tiny.json --mu-map absent.nii", "absent.nii"),
        ("scan.l out --scanner tiny.json --algorithm bsrem --beta 550", "another scale"),
        ("scan.l out --fraction 0.2 --realizations 6", "disjoint"),
        ("low out --scanner tiny.json", "same bed position and start"),
        ("scan.l taken.nii --scanner tiny.json", "already exists"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(capsys, words, cause):
    lowpet.decimate("scan.l", "low", realizations=2)
    Path("taken.nii").touch()
    before = set(Path().iterdir())
    assert main(["reconstruct", *words.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert set(Path().iterdir()) == before
