import numpy as np
import pytest

import lowpet
from lowpet.bundles import open_bundle
from lowpet.training.dataset import TrainingSet
from lowpet.training.noise_bins import NoiseBinCentres
from lowpet_data.noise_levels import NoiseBins, counts_per_unit, measure_patches


def test_each_of_the_four_bins_is_drawn_equally_often(tiny_cohort):
    dataset = TrainingSet(tiny_cohort)
    centres = NoiseBinCentres()(dataset, dataset.training, (8, 8, 8), np.random.default_rng(0))
    bins = NoiseBins(centres.notes["noise_edge"], centres.notes["lumpiness_edge"])
    shares, patches = np.zeros(4), np.zeros(4)
    for index, example in enumerate(dataset.training):
        image, own = dataset.volumes(example)["image"].numpy(), centres.example == index
        scale = counts_per_unit(image, example.pair.low.counts)
        kinds = bins.assign(measure_patches(image, scale, centres.voxel[own] - 4, size=8))
        shares += np.bincount(kinds, centres.weight[own], 4) / centres.weight.sum()
        patches += np.bincount(kinds, minlength=4)
    assert patches.max() > 1.1 * patches.min()
    assert shares == pytest.approx(0.25)


def test_a_trained_bundle_keeps_the_edges_and_its_ablation(tiny_cohort, tmp_path):
    overlay = {"epochs": 1, "steps_per_epoch": 1, "network_def#window": 8}
    overlay["network_def#embedding"] = False
    lowpet.train("nle_orsnet", tiny_cohort, tmp_path / "b", overlay=overlay, tracking=False)
    bundle = open_bundle(tmp_path / "b")
    assert 0 < bundle.training["noise_edge"] < 1
    assert bundle.training["lumpiness_edge"] > 0
    assert bundle.denoiser().network.embedding is None
