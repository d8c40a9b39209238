from types import SimpleNamespace

import numpy as np
import pytest

import lowpet
from lowpet.training import dataset, memory
from lowpet_data.errors import InputError
from support.cohorts import blob_cohort


def test_a_cohort_too_large_for_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    cohort = blob_cohort(tmp_path, 12)
    size = dataset.TrainingSet(cohort).voxels.nbytes
    for file in cohort.glob("*_low.nii"):
        file.unlink()
    free = SimpleNamespace(available=0.8 * size)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: free)
    with pytest.raises(InputError, match=f"needs about {size / 1e9:.3g} GB .* free"):
        dataset.TrainingSet(cohort)[0]
    free.available = 0.4 * size
    with pytest.raises(InputError, match="needs about"):
        lowpet.compare(cohort, tmp_path / "study", methods=["runet_25d"], folds=2)


def test_tuning_reads_only_the_images_that_it_uses(tmp_path):
    cohort = blob_cohort(tmp_path / "cohort", 3)
    for file in cohort.glob("blob1_*"):
        file.unlink()
    two = {"train#trainer#images": 2}
    record = lowpet.train("gaussian", cohort, tmp_path / "out", overlay=two, tracking=False)
    assert record["training_images"] == 2


def test_the_independent_target_is_the_counts_that_the_input_lacks(tmp_path):
    scans = dataset.TrainingSet(blob_cohort(tmp_path, 1, noise_free=False), "independent", 0)
    example, volumes = scans.training[0], scans[0]
    full = example.gain * scans.stored(example.reference, example.shape).float()
    assert np.allclose(0.2 * volumes["image"] + 0.8 * volumes["label"], full, atol=1e-4)
