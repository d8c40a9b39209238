import pytest
import torch

from lowpet.training.anydose_loss import AnyDoseLoss


@pytest.fixture
def scene():
    torch.manual_seed(0)
    lesions = torch.zeros(2, 1, 20, 20, 20)
    lesions[..., 4:8, 4:8, 4:8] = 1
    truth = 1 + 2 * lesions
    return truth, truth + 0.3 * torch.randn_like(truth), lesions


def loss_of(denoised, deviation, target, image, lesions, target_noise=0.0):
    output = torch.cat([denoised, torch.full_like(denoised, deviation)], dim=1)
    return AnyDoseLoss()(output, target, image, lesions, torch.full((2, 1, 1, 1, 1), target_noise))


def test_flattening_a_lesion_costs_more_than_the_same_error_without_bias(scene):
    truth, image, lesions = scene
    signs = (torch.arange(20) % 2 * 2 - 1).view(20, 1, 1)
    flattened, scattered = truth - 0.3 * lesions, truth - 0.3 * lesions * signs
    assert loss_of(flattened, 0.1, truth, image, lesions) > loss_of(
        scattered, 0.1, truth, image, lesions
    )


@pytest.mark.parametrize("target_noise", [0.0, 0.25])
def test_the_best_deviation_is_the_true_error_whatever_the_targets_noise(scene, target_noise):
    truth, image, lesions = scene
    # As a denoiser's does, the error holds some of the input's own noise.
    denoised = truth + 0.1 * torch.randn_like(truth) * 0.94 + 0.111 * (image - truth)
    target = truth + 0.3 * target_noise**0.5 * torch.randn_like(truth)
    deviations = [0.05, 0.1, 0.18]
    losses = [loss_of(denoised, sd, target, image, lesions, target_noise) for sd in deviations]
    assert deviations[torch.stack(losses).argmin()] == 0.1
