import json

import numpy as np
import pytest
from matplotlib.image import imread

import lowpet
from lowpet.cli import main
from lowpet_data.formats import write_volume
from lowpet_data.volume import Volume
from support import nema as phantoms


def test_the_figures_and_a_picture_with_the_chambers_named_by_a_ct(tmp_path):
    grid = (44, 44, 70), (1, 1, 1)
    image = write_volume(phantoms.scan(phantoms.nu4, *grid), tmp_path / "pet.nii")
    ct = write_volume(phantoms.scan(phantoms.nu4, *grid, chambers=(1, 0)), tmp_path / "ct.nii")
    result = lowpet.nema(image, tmp_path / "out", mu_map=ct)
    saved = json.loads((tmp_path / "out" / "nema.json").read_text())
    spill_overs = {row["chamber"]: row["spill_over"] for row in saved["chambers"]}
    assert spill_overs == pytest.approx({"air": 0.2, "water": 0.1}, abs=0.01)
    assert (saved["phantom"], saved["rods"]) == ("NU 4", result["rods"])
    assert saved["regions"][4]["centre_mm"] == pytest.approx(phantoms.rod_mm(5), abs=0.3)
    picture = imread(result["picture"])
    assert (picture[..., 0] - picture[..., 2] > 0.5).sum() > 1000  # red outlines


def test_an_image_of_something_else_leaves_nothing(tmp_path, capsys):
    image = write_volume(Volume(np.ones((9, 9, 9), np.float32), np.eye(4)), tmp_path / "cube.nii")
    assert main(["nema", str(image), str(tmp_path / "out")]) == 1
    assert "cube.nii: no NEMA phantom found" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [image]


def test_a_denoised_image_gets_its_own_figures_and_picture(tmp_path):
    before, after = (
        write_volume(phantoms.scan(phantoms.nu4, (44, 44, 70), (1, 1, 1), noise=noise), file)
        for noise, file in {0.2: tmp_path / "a.nii", 0.05: tmp_path / "b.nii"}.items()
    )
    result = lowpet.nema(before, tmp_path / "out", denoised=after)
    noise = [each["uniformity"]["sd_percent"] for each in (result, result["denoised"])]
    assert noise == pytest.approx([20, 5], rel=0.05)
    assert (tmp_path / "out" / "regions_denoised.png").exists()
