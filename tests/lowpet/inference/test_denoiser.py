import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import lowpet
from lowpet.bundles import open_bundle
from lowpet.inference.scan_frames import Denoising
from lowpet_data.formats import write_volume
from lowpet_data.volume import Volume
from support.cohorts import AFFINE, noisy_blobs


def series(frames, shape):
    data = np.stack([noisy_blobs(shape=shape)[0].data * (1 + index) for index in range(frames)], 3)
    return Volume(np.asfortranarray(data), AFFINE)


@pytest.mark.parametrize("strength", [1, 0.5])
def test_in_place_gives_the_same_images_and_otherwise_the_scan_is_untouched(strength):
    denoiser = open_bundle("anydose").denoiser()
    scan = replace(series(2, (20, 18, 16)), affine=AFFINE[:, [2, 0, 1, 3]] * [1, -1, 1, 1])
    scan.data[3, 4, 5, 1], scan.data[5, 4, 3, 1] = np.nan, np.inf
    noisy = scan.data.copy()
    expected = denoiser.with_uncertainty(scan, strength=strength)
    np.testing.assert_array_equal(scan.data, noisy)
    denoising = Denoising(denoiser.method, scan, strength=strength, uncertainty=True, in_place=True)
    denoiser.run([denoising])
    results = denoising.results
    assert results[0].data is scan.data
    assert not np.allclose(scan.data[..., 0], noisy[..., 0])
    for result, other in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.data, other.data)
        np.testing.assert_array_equal(result.data[~np.isfinite(noisy)], [np.nan, np.inf])


def test_a_dynamic_file_is_held_once(tmp_path):
    scan = series(40, (48, 48, 48))
    file = write_volume(scan, tmp_path / "scan.nii")
    lowpet.denoise(
        write_volume(series(1, (8, 8, 8)), tmp_path / "imports.nii"),
        tmp_path / "a",
        method="gaussian",
    )
    tracemalloc.start()
    lowpet.denoise(file, tmp_path / "out.nii", method="gaussian")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scan.data.nbytes < peak < 1.4 * scan.data.nbytes
