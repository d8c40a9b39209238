import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from lowpet.losses import CharbonnierLoss
from lowpet.networks.mprnet import MPRNet
from lowpet.networks.noise_level import noise_level, otsu_mean
from lowpet.networks.orsnet import ORSNet
from lowpet.networks.windowed import WindowedNetwork


class Identity(WindowedNetwork):
    def restore_windows(self, windows):
        assert windows.shape[2:] == (self.window,) * 3
        return windows


class WindowMean(WindowedNetwork):
    def restore_windows(self, windows):
        return windows.mean((2, 3, 4), keepdim=True).expand_as(windows)


def with_random_heads(network):
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        if "head" in name:
            torch.nn.init.normal_(parameter)
    return network


@given(st.tuples(*[st.integers(1, 30)] * 3))
def test_an_identity_network_comes_through_the_windows_unchanged(shape):
    image = torch.rand(2, 1, *shape)
    torch.testing.assert_close(Identity(8).eval()(image), image)


def test_neighbouring_windows_are_blended_without_a_seam():
    ramp = torch.arange(56.0).reshape(1, 1, 56, 1, 1)
    steps = WindowMean(32).eval().restore(ramp).flatten().diff()
    assert steps.sum() == pytest.approx(24)
    assert 0 <= steps.min() + 1e-4 < steps.max() < 24 / 4


@pytest.mark.parametrize("counts", [20, 100, 1000])
@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_the_noise_level_of_poisson_counts_is_one_over_their_root(counts, unit):
    expected = np.zeros((32, 32, 32))
    expected[:, :24] = counts / 5
    expected[:12, :24] = counts
    window = torch.tensor(np.random.default_rng(0).poisson(expected) * unit, dtype=torch.float32)
    assert noise_level(window[None, None]).item() == pytest.approx(counts**-0.5, rel=0.12)


def test_an_empty_window_has_a_finite_noise_level():
    assert noise_level(torch.zeros(1, 1, 8, 8, 8)).item() == 0


def test_the_otsu_mask_agrees_with_scikit_images():
    rng = np.random.default_rng(0)
    voxels = np.concatenate([rng.gamma(4, 0.25, 9000), rng.normal(5, 1, 2000)])
    expected = voxels[voxels > threshold_otsu(voxels)].mean()
    assert otsu_mean(torch.tensor(voxels)[None]).item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("embedding", [True, False])
def test_only_the_embedding_makes_the_output_depend_on_the_noise_level(embedding):
    torch.manual_seed(0)
    network = with_random_heads(ORSNet(8, embedding=embedding))
    window = torch.rand(1, 1, 8, 8, 8)
    quiet, noisy = (network.restore_at_level(window, torch.tensor([[x]])) for x in (0.05, 0.5))
    assert ((quiet - noisy).abs().max() > 1e-3) == embedding


def test_the_published_orsnet_has_13_million_parameters():
    with torch.device("meta"):
        network = ORSNet(channels=96, blocks=3, depth=8)
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == 13


def test_mprnet_trains_every_parameter_through_its_three_images():
    network = with_random_heads(MPRNet(window=8))
    images = network.restore(torch.rand(2, 1, 8, 8, 8))
    assert images.shape == (2, 3, 8, 8, 8)
    images.square().sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_the_loss_follows_its_formula_and_adds_the_stages():
    rng = np.random.default_rng(0)
    stages, target = rng.normal(size=(3, 5, 6, 7)), rng.normal(size=(5, 6, 7))
    expected = sum(
        np.hypot(error, 1e-3).mean()
        + 0.05 * np.hypot(ndimage.laplace(error)[1:-1, 1:-1, 1:-1], 1e-3).mean()
        for error in stages - target
    )
    loss = CharbonnierLoss()(torch.tensor(stages)[None], torch.tensor(target)[None, None])
    assert loss.item() == pytest.approx(expected)
