import numpy as np
import pytest
from scipy import ndimage

from lowpet.metrics import LesionReader
from lowpet_data.errors import InputError

SHAPE, SPACING_MM = (48, 48, 48), (2.0, 2.0, 2.0)


def ball(centre, radius):
    return sum((axis - at) ** 2 for axis, at in zip(np.indices(SHAPE), centre, strict=True)) <= (
        radius**2
    )


LARGE, SMALL, ELSEWHERE = ball((14, 14, 14), 5), ball((32, 32, 14), 2), ball((24, 24, 36), 2)
REFERENCE = np.float32(1 + 3 * LARGE + 2 * SMALL)


def reader(reference=REFERENCE, labels=LARGE + 2 * SMALL):
    return LesionReader(reference, SPACING_MM, labels=labels)


def test_biases_and_size_follow_their_formulas():
    image = REFERENCE.copy()
    image[14, 14, 14] = 8
    large, small = reader().measure(image)
    voxels_in_1_ml = ball((24, 24, 24), 6.2035 / 2).sum()
    assert large.diameter_mm == pytest.approx(20, rel=0.02)
    assert large.mean_bias == pytest.approx(1 / LARGE.sum())
    assert large.max_bias == pytest.approx(1)
    assert large.peak_bias == pytest.approx(1 / voxels_in_1_ml)
    assert (small.mean_bias, small.max_bias, small.peak_bias) == (0, 0, 0)


def test_a_small_animal_gets_a_small_peak_sphere():
    image = REFERENCE.copy()
    image[14, 14, 14] = 8
    large = LesionReader(REFERENCE, (0.5, 0.5, 0.5), labels=LARGE).measure(image)[0]
    assert large.peak_bias == pytest.approx(1 / ball((24, 24, 24), 1.3365 / 0.5).sum())


def test_each_part_of_a_binary_mask_is_a_lesion():
    assert len(reader(labels=255 * (LARGE | SMALL)).measure(REFERENCE)) == 2


def test_labels_may_be_any_numbers_but_not_too_many():
    figures = reader(labels=7.0 * LARGE + 2e9 * SMALL).measure(REFERENCE)
    assert [lesion.label for lesion in figures] == [7, 2_000_000_000]
    with pytest.raises(InputError, match="over the limit of 1,000"):
        reader(labels=np.arange(REFERENCE.size).reshape(SHAPE))


@pytest.mark.parametrize(("kept", "lost"), [(0.6, False), (0.4, True)])
def test_a_lesion_is_lost_with_half_of_its_contrast(kept, lost):
    figures = reader().measure(np.float32(1 + 3 * LARGE + 2 * kept * SMALL))
    assert [lesion.lost for lesion in figures] == [False, lost]


def test_a_lesion_that_the_reference_hides_cannot_be_lost():
    faint = np.float32(1 + 0.1 * SMALL)
    (lesion,) = reader(faint, SMALL).measure(np.ones(SHAPE))
    assert (lesion.visible, lesion.lost) == (False, False)


def test_only_a_new_hot_spot_is_invented():
    unlabelled = reader(labels=None)
    assert unlabelled.invented(REFERENCE) == 0
    assert unlabelled.invented(ndimage.gaussian_filter(REFERENCE, 1.5)) == 0
    assert unlabelled.invented(REFERENCE + ELSEWHERE) == 1


def test_the_rule_holds_against_a_noisy_reference():
    rng = np.random.default_rng(0)
    noisy = reader(np.float32(rng.poisson(25 * REFERENCE) / 25))
    assert noisy.invented(REFERENCE) == 0
    assert noisy.invented(REFERENCE + ELSEWHERE) == 1
    assert noisy.invented(rng.poisson(REFERENCE)) > 10
    assert not any(lesion.lost for lesion in noisy.measure(REFERENCE))
