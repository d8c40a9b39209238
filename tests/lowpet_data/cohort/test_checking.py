import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from lowpet_data.cohort import Scan, check_images, read_cohort, write_cohort
from lowpet_data.errors import InputError
from support.cohorts import blobs

AFFINE = np.diag([2.0, 2.0, 3.0, 1.0])


def activity(side=16):
    image = np.zeros((side, side + 2, side + 4), np.float32)
    image[3:12, 4:9, 2:17] = 50
    return image


def cohort_of(folder, rows):
    scans = []
    for index, (subject, fraction, image) in enumerate(rows):
        path = folder / f"{index}.nii"
        if image is not None:
            nifti = image if isinstance(image, nib.Nifti1Image) else nib.Nifti1Image(image, AFFINE)
            nifti.to_filename(path)
        scans.append(Scan(subject, fraction, path, index))
    return read_cohort(write_cohort(scans, folder))


def test_honest_noisy_images_pass_in_any_axis_order(tmp_path):
    rng = np.random.default_rng(0)
    full = rng.poisson(activity()).astype(np.float32)
    low = (rng.binomial(full.astype(int), 0.01) / 0.01).astype(np.float32)
    turned = nib.Nifti1Image(low, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    rows = [("a", 1, full), ("a", 0.01, low), ("a", 0.01, 1.4 * low), ("a", 0.01, turned)]
    cohort = cohort_of(tmp_path, rows)
    assert check_images(cohort) == cohort


@pytest.mark.parametrize(
    ("fraction", "filter_voxels"), [(0.01, 0), (0.05, 0), (0.05, 1), (0.25, 1)]
)
def test_a_separate_scan_is_known_by_its_noise(tmp_path, caplog, fraction, filter_voxels):
    rng = np.random.default_rng(0)
    truth = 100 * blobs(rng, (44, 40, 36))[0]
    full = rng.poisson(truth)
    nested, separate = rng.binomial(full, fraction), rng.poisson(fraction * truth)
    # Only a separate scan may have had a larger injection.
    images = [(1, full), (fraction, nested / fraction), (fraction, 1.4 * separate / fraction)]
    rows = [("a", f, ndimage.gaussian_filter(np.float32(x), filter_voxels)) for f, x in images]
    checked = check_images(cohort_of(tmp_path, rows))
    assert [scan.nested for scan in checked.scans] == [True, True, False]
    assert "row 4: the image does not share" in caplog.text


def test_all_faulty_images_are_named_at_once_by_row(tmp_path):
    shifted = AFFINE.copy()
    shifted[2, 3] = 1.5
    rows = [
        ("a", 1, activity()),
        ("a", 0.5, None),
        ("a", 0.5, activity()[1:]),
        ("a", 0.5, nib.Nifti1Image(activity(), shifted)),
        ("a", 0.75, 0.75 * activity()),
        ("a", 0.5, activity()),
        ("a", 0.01, 1000 * activity()),
        ("b", 1, 0 * activity()),
        ("b", 0.5, np.stack([activity()] * 2, -1)),
    ]
    with pytest.raises(InputError) as error:
        check_images(cohort_of(tmp_path, rows))
    expected = {
        3: "does not exist",
        4: "15 x 18 x 20",
        5: "not on the grid",
        6: "divide it by its fraction, 0.75",
        8: "same units",
        9: "blank",
        10: "2 frames",
    }
    lines = str(error.value).splitlines()[1:]
    for line, (row, words) in zip(lines, expected.items(), strict=True):
        assert line.startswith(f"  row {row}: image ")
        assert words in line


def test_memory_does_not_grow_with_the_cohort(tmp_path):
    image = activity(48)
    cohort = cohort_of(tmp_path, [(f"s{i // 2}", (1, 0.5)[i % 2], image) for i in range(20)])
    check_images(cohort.subset(["s0"]))
    tracemalloc.start()
    check_images(cohort)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * image.nbytes
