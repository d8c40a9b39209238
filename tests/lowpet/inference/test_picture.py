import numpy as np
import pytest
from matplotlib.figure import Figure
from nibabel.affines import apply_affine

from lowpet.inference.picture import BeforeAfter, draw_frame, qc_figure, write_qc_picture
from lowpet_data.volume import Frame, Volume

AFFINE = np.array([[0, -2, 0, 40], [2, 0, 0, -9], [0, 0, -3, 7], [0, 0, 0, 1.0]])


def test_an_erased_lesion_is_found_beside_a_noisier_tumour_that_does_not_saturate():
    clean = np.zeros((48, 44, 40), np.float32)
    clean[8:42, 6:40] = 1
    clean[10:22, 10:22, 4:16] = 30
    noisy = clean + 0.3 * np.sqrt(clean) * np.random.default_rng(0).normal(size=clean.shape)
    noisy[32:35, 29:32, 27:30] += 1
    pair = BeforeAfter.of(Volume(noisy, AFFINE), Volume(clean, AFFINE), 0)
    assert pair.spot_mm == pytest.approx(apply_affine(AFFINE, (33, 30, 28)))
    draw_frame(figure := Figure(), pair)
    images = [image for panel in figure.axes for image in panel.images]
    assert len(images) == 24
    assert all(image.get_array().max() <= image.norm.vmax * 1.0001 for image in images)
    assert images[0].get_array().max() == noisy.max()
    assert images[0].norm(1) > 0.1


@pytest.mark.parametrize("data", [np.zeros((5, 4, 1)), np.full((6, 5, 4), np.nan)])
def test_an_empty_scan_still_has_a_picture(data, tmp_path):
    write_qc_picture(Volume(data, AFFINE), Volume(data, AFFINE), tmp_path / "qc.png")
    assert (tmp_path / "qc.png").stat().st_size


def test_specks_in_a_short_frames_air_do_not_widen_the_pictures():
    data = np.zeros((48, 48, 48, 3), np.float32)
    data[16:32, 16:32, 16:32] = 1
    data[1:5, 1:5, 1:5, 0] = data[43:47, 43:47, 43:47, 0] = 1
    scan = Volume(data, AFFINE, frames=(Frame(0, 1), Frame(1, 500), Frame(501, 500)))
    shapes = [image.get_size() for axes in qc_figure(scan, scan).axes for image in axes.images]
    assert len(set(shapes)) == 1
    assert max(shapes[0]) < 32
