import base64
import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lowpet.bundles.fingerprints import Fingerprinter
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.volume import Volume
from support.cohorts import AFFINE, blobs


def scan(seed):
    """Every subject has the same outline."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(20 * blobs(rng, (44, 40, 64))[0])
    return Volume(ndimage.gaussian_filter(np.float32(counts), 0.6), AFFINE, "Bq/mL")


def as_dicom(volume, folder):
    return read_volume(write_volume(volume, folder / "series.dcm"))


def reconstructed_again(volume, _):
    """Smoother, with more contrast, in another unit and on a coarser grid."""
    steps = np.diag([1.3, 1.3, 1.1, 1])
    data = ndimage.affine_transform(ndimage.gaussian_filter(volume.data, 0.7), steps, order=1)
    return Volume(7 * data**1.2, volume.affine @ steps)


CHANGES = {
    "cropped": lambda volume, _: replace(volume, data=volume.data[3:, 5:-2, 9:38]),
    "DICOM": as_dicom,
    "reconstructed again": reconstructed_again,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_scan_is_recognised_whichever_was_trained_on(change, tmp_path):
    original, changed = Fingerprinter(scan(1)), Fingerprinter(CHANGES[change](scan(1), tmp_path))
    assert changed.is_among([Fingerprinter(scan(2)).fingerprint(), original.fingerprint()])
    assert original.is_among([changed.fingerprint()])
    assert not changed.is_among([Fingerprinter(scan(2)).fingerprint()])


def test_subjects_of_one_outline_are_told_apart():
    subjects = [Fingerprinter(scan(seed)) for seed in range(6)]
    assert not any(a.is_among([b.fingerprint()]) for a, b in itertools.permutations(subjects, 2))


def test_real_patients_are_told_apart(public_data):
    files = sorted(public_data.glob("ibsi-sts-pet/*/PET_image.nii.gz"))
    patients = [Fingerprinter(read_volume(file)) for file in files]
    prints = [patient.fingerprint() for patient in patients]
    assert (np.array([[p.is_among([q]) for q in prints] for p in patients]) == np.eye(8)).all()


def test_a_fingerprint_holds_only_a_few_places_and_no_values():
    fingerprint = Fingerprinter(scan(1)).fingerprint()
    assert fingerprint == Fingerprinter(replace(scan(1), data=4 * scan(1).data)).fingerprint()
    spots = np.frombuffer(base64.b64decode(fingerprint.split(":")[2]), "<u2").reshape(-1, 4)
    assert len(spots) <= 128
    assert len(set(spots[:, 3])) == 2


def test_the_hash_that_the_first_release_stored_is_still_recognised():
    ramp = Volume(np.arange(60, dtype=np.float32).reshape(3, 4, 5) * 7 % 61, AFFINE)
    assert Fingerprinter(ramp).is_among(["78b62a8ad67464fe"])
    assert not Fingerprinter(scan(1)).is_among(["78b62a8ad67464fe"])
