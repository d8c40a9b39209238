"""What only a total-body scan sets off, on small scans with the limits lowered."""

import numpy as np
import pytest
import torch

from lowpet.bundles import open_bundle
from lowpet.transforms import KeepActivityd, RestoreSpotsd, steps
from lowpet_data.body import tissue_level
from support.bodies import ball
from support.cohorts import noisy_blobs


def lower_the_limits(monkeypatch, tile_voxels):
    monkeypatch.setattr(steps, "_LARGE", 0)
    monkeypatch.setattr(steps, "_TILE", tile_voxels)


@pytest.mark.parametrize("shape", [(100, 9, 100), (25, 120, 23)])
def test_spots_on_the_borders_of_tiles_come_back_as_in_the_whole_frame(monkeypatch, shape):
    rng = np.random.default_rng(0)
    spread = np.linspace(0.02, 0.2, np.prod(shape)).reshape(shape) * rng.uniform(1, 2, shape[2])
    image = 1 + spread * rng.normal(size=shape)
    image += 2 * ball(shape, np.divide(shape, 2), 2)
    for centre in rng.uniform(0, shape, (12, 3)):
        image += rng.uniform(0.5, 1) * ball(shape, centre, rng.uniform(1.5, 5))
    image = torch.from_numpy(np.float32(image))[None]
    flat = torch.cat([torch.ones_like(image), torch.full_like(image, 0.01)])
    whole = RestoreSpotsd("pred")({"image": image, "pred": flat})["pred"]
    lower_the_limits(monkeypatch, image.numel() // 2)
    tiled = RestoreSpotsd("pred")({"image": image, "pred": flat})["pred"]
    assert whole[0, *np.floor_divide(shape, 2)] > 1.3
    torch.testing.assert_close(tiled, whole, atol=1e-4, rtol=0)


def test_a_scan_in_pieces_gets_the_image_and_uncertainty_that_it_gets_whole(monkeypatch):
    scan, bundle = noisy_blobs(shape=(22, 19, 131))[0], open_bundle("anydose")
    whole = bundle.denoiser().with_uncertainty(scan)
    lower_the_limits(monkeypatch, 35_000)
    pieces = bundle.denoiser({"inferer#tile_voxels": 20_000}).with_uncertainty(scan)
    for found, expected in zip(pieces, whole, strict=True):
        np.testing.assert_allclose(found.data, expected.data, atol=1e-3 * tissue_level(scan.data))


def test_a_result_that_is_the_input_itself_is_not_written_over(monkeypatch):
    lower_the_limits(monkeypatch, 1000)
    image = torch.rand(1, 8, 8, 8) + 1
    before = image.clone()
    result = KeepActivityd("pred")({"image": image, "pred": image})["pred"]
    torch.testing.assert_close(image, before)
    torch.testing.assert_close(result, before)
