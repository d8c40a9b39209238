import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from lowpet.networks.bicubic import BicubicUpsample, convolve_upsampled
from lowpet.networks.unet import UNet


def random_unet(slices=3, residual=True, widths=(4, 8)):
    torch.manual_seed(0)
    network = UNet(slices, residual, widths)
    torch.nn.init.normal_(network.head.weight)
    return network.eval()


@given(st.integers(1, 9), st.integers(1, 9))
def test_bicubic_upsampling_equals_torchs_forward_and_backward(height, width):
    torch.manual_seed(0)
    features = torch.randn(2, 3, height, width, requires_grad=True)
    ours = BicubicUpsample(3)(features)
    theirs = functional.interpolate(features, scale_factor=2, mode="bicubic")
    torch.testing.assert_close(ours, theirs)
    probe = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, features, probe) for y in (ours, theirs)))


@given(st.integers(1, 9), st.integers(1, 9))
def test_mixing_channels_before_upsampling_gives_the_same_convolution(height, width):
    coarse, weight = torch.randn(2, 3, height, width).double(), torch.randn(4, 3, 3, 3).double()
    fine = functional.interpolate(coarse, scale_factor=2, mode="bicubic")
    expected = functional.conv2d(fine, weight, padding=1)
    torch.testing.assert_close(convolve_upsampled(coarse, weight), expected)


@given(st.tuples(*[st.integers(1, 11)] * 3), st.sampled_from([1, 3]))
def test_a_new_residual_network_returns_any_volume_unchanged(shape, slices):
    image = torch.rand(2, 1, *shape)
    torch.testing.assert_close(UNet(slices, widths=(2, 2, 2)).eval()(image), image)


@pytest.mark.parametrize(("slices", "seen"), [(1, [4]), (3, [3, 4, 5])])
def test_a_voxel_sees_its_neighbouring_slices_and_no_further_than_its_reach(slices, seen):
    network = random_unet(slices, widths=(2, 2, 2))
    image = torch.rand(1, 1, 80, 8, 9, requires_grad=True)
    for x in range(38, 42):
        (gradient,) = torch.autograd.grad(network.restore(image)[0, 0, x, 4, 4], image)
        voxels = gradient[0, 0].nonzero()
        assert voxels[:, 2].unique().tolist() == seen
        assert (voxels[:, 0] - x).abs().max() <= network.reach[0]


def test_with_settled_norms_training_computes_the_inner_slices_as_inference_does():
    network = random_unet().train()
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            torch.nn.init.normal_(norm.weight)
            torch.nn.init.normal_(norm.bias)
    image = torch.rand(2, 1, 64, 64, 7)
    unfolded = network.restore(image)
    # The running variance is the unbiased one, so the two differ by 1 part in the voxel count.
    folded = network.eval().restore(image)[..., 1:-1]
    torch.testing.assert_close(folded, unfolded, atol=5e-3, rtol=0)


def test_an_even_number_of_slices_is_refused():
    with pytest.raises(ValueError, match="odd"):
        UNet(slices=2)
