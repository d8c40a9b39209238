import pytest
import torch

from lowpet.losses import AnyDoseLoss
from lowpet.networks.smoothing import local_mean
from lowpet.transforms import FaintLesions, HotSpots, NoiseVariety, Zeros

VOXELS = (2, 3, 4)


def flat_batch(target_noise=0.0, smooth=False):
    torch.manual_seed(0)
    noise, other = torch.randn(2, 24, 1, 24, 24, 24)
    noise = local_mean(noise) * 3 if smooth else 0.4 * noise
    label = 1 + 0.4 * target_noise**0.5 * other
    extras = {"lesions": 0 * label, "target_noise": torch.full((24, 1, 1, 1, 1), target_noise)}
    return {"image": 1 + noise, "label": label, **extras}


@pytest.mark.parametrize(("target_noise", "smooth"), [(0.0, False), (0.0, True), (0.5, False)])
def test_a_lesion_stands_as_far_above_the_noise_as_was_asked(target_noise, smooth):
    before = flat_batch(target_noise, smooth)
    after = FaintLesions(count=1, snr=(5, 5))(before)
    probes = after["probes"]
    there = probes.sum(VOXELS) > 0
    heights = (probes * (after["label"] - before["label"])).sum(VOXELS)[there]
    torch.testing.assert_close(heights, torch.ones_like(heights))
    # Each probe on each patch's noise: many draws of what it would read with no lesion.
    empty = probes[there].flatten(1) @ (before["image"] - 1).flatten(1).T
    assert 1 / empty.std() == pytest.approx(5, rel=0.25)


def test_erasing_a_faint_lesion_costs_far_more_than_its_squared_error_with_a_noisy_target():
    before = flat_batch(target_noise=0.25)
    batch = FaintLesions(count=1, snr=(7, 7))(before)
    label = batch.pop("label")
    truth, deviation = 1 + label - before["label"], torch.full_like(label, 0.05)

    def cost_of_erasing(loss):
        kept, erased = (torch.cat([each, deviation], 1) for each in (truth, truth * 0 + 1))
        return loss(erased, label, **batch) - loss(kept, label, **batch)

    assert cost_of_erasing(AnyDoseLoss()) > 3 * cost_of_erasing(AnyDoseLoss(faint_weight=0)) > 0


@pytest.mark.parametrize("kind", ["cleaner", "plain", "reshaped", "ramp", "sparse"])
def test_each_other_noise_is_nearly_unbiased_and_needs_a_noise_free_target(kind):
    variety = NoiseVariety(**{"cleaner_share": 0, "plain_share": 0, f"{kind}_share": 1})
    before = flat_batch()
    image = variety(before)["image"]
    assert (image != before["image"]).any(2).all()
    assert image.mean() == pytest.approx(1, abs=0.02)
    noisy = flat_batch(target_noise=0.25)
    assert torch.equal(variety(noisy)["image"], noisy["image"])


def test_hot_spots_and_masks_go_into_input_and_target_alike():
    batch = Zeros(masked_share=1, rounded_share=0)(HotSpots(share=1)(flat_batch()))
    assert torch.equal(batch["image"] == 0, batch["label"] == 0)
    assert 0.1 < (batch["label"] == 0).float().mean() < 0.95
    assert batch["label"].max() > 100
    assert batch["image"].sum() == pytest.approx(float(batch["label"].sum()), rel=0.01)
