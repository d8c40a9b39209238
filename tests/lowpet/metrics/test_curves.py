from dataclasses import replace

import numpy as np
import pytest

import lowpet
from lowpet.inference.picture import qc_figure
from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.volume import BQ_PER_ML, Frame, Volume

FRAMES = tuple(map(Frame, (0, 10, 20, 40, 100, 400), (10, 10, 20, 60, 300, 600)))
BLOOD, TUMOUR = np.float32([0, 50, 20, 8, 4, 2]), np.float32([0, 1, 2, 5, 10, 20])
LABELS = np.zeros((24, 20, 16), np.uint8)
LABELS[5:9, 5:9, 5:9], LABELS[14:18, 10:14, 6:10] = 3, 7


def scan(gain=1.0):
    data = np.zeros((*LABELS.shape, len(FRAMES)), np.float32)
    data[2:-2, 2:-2, :, 1:] = 1
    data[LABELS == 3], data[LABELS == 7] = BLOOD, TUMOUR * gain
    return Volume(data, np.diag([2, 2, 2, 1.0]), BQ_PER_ML, FRAMES)


def evaluated(folder, image, **regions):
    affine = scan().affine
    volumes = {"image": image, "reference": scan()}
    volumes |= {name: Volume(data, affine) for name, data in regions.items()}
    for name, volume in volumes.items():
        write_volume(volume, folder / f"{name}.nii", overwrite=True)
    return lowpet.evaluate(**{name: folder / f"{name}.nii" for name in volumes})


def test_each_label_has_its_curve_in_both_images(tmp_path):
    image = scan(np.float32([1, 1, 1, 1, 1, 0.9]))
    result = evaluated(tmp_path, image, labels=LABELS, lesions=LABELS // 7)
    tumour = [row for row in result["curves"] if row["label"] == 7]
    assert [row["reference"] for row in tumour] == pytest.approx(TUMOUR)
    assert tumour[-1] == pytest.approx(
        {"label": 7, "frame": 6, **vars(FRAMES[5]), "reference": 20, "image": 18, "bias": -0.1}
    )
    area = 10 + 40 + 300 + 3000 + 12_000
    errors = {"rms_error": 2 / np.linalg.norm(TUMOUR), "area_bias": -1200 / area}
    assert result["curve_errors"][0] == {"label": 3, "rms_error": 0, "area_bias": 0}
    assert result["curve_errors"][1] == pytest.approx({"label": 7, **errors})
    assert result["lesion_curve_errors"] == [pytest.approx({"label": 1, **errors})]
    assert len(evaluated(tmp_path, image, labels=np.uint8(LABELS > 0))["curve_errors"]) == 1


def test_frames_of_other_lengths_are_refused(tmp_path):
    with pytest.raises(InputError, match="frame 6 lasts 900 s"):
        evaluated(tmp_path, replace(scan(), frames=(*FRAMES[:-1], Frame(400, 900))))


@pytest.mark.parametrize("frames", [FRAMES, ()])
def test_the_picture_shows_three_frames_and_the_curves_of_blood_and_tumour(frames):
    figure = qc_figure(replace(scan(1.1), frames=frames), replace(scan(), frames=frames))
    top, *rows = figure.subfigs
    assert [row.get_suptitle().split(",")[0] for row in rows] == [
        f"Frame {number} of 6" for number in (2, 4, 6)
    ]
    _, early, late, typical = ([line.get_ydata() for line in panel.lines] for panel in top.axes)
    assert early[1] == pytest.approx(BLOOD)
    assert late[0] == pytest.approx(1.1 * TUMOUR)
    assert late[1] == pytest.approx(TUMOUR)
    assert top.axes[0].get_xlabel() == ("Minutes" if frames else "Frame")
    assert len(typical) == 2
