from pathlib import Path

import pytest

from lowpet_data.cohort import Cohort, Scan
from lowpet_data.cohort.doses import with_doses_merged


@pytest.mark.parametrize(
    ("measured", "doses"),
    [
        ([0.1999, 0.2001, 0.2003], [0.2] * 3),
        ([0.1251, 0.1249, 0.2502, 0.2501], [0.125, 0.125, 0.25, 0.25]),
        ([1 / 3, 0.1, 0.11, 0.12], [1 / 3, 0.1, 0.11, 0.12]),
        ([0.996, 0.998], [0.997] * 2),
    ],
)
def test_measured_fractions_are_one_dose_and_keep_their_images_apart(measured, doses):
    scans = [Scan("a", fraction, Path(f"{fraction}.nii"), 1) for fraction in (1, *measured)]
    lows = [pair.low for pair in with_doses_merged(Cohort(Path(), tuple(scans))).pairs()]
    assert [low.fraction for low in lows] == doses
    assert len({(low.fraction, low.realization) for low in lows}) == len(measured)
