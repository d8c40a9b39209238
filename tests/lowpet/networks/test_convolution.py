import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from lowpet.networks.convolution import Convolution


@settings(max_examples=30)
@given(st.tuples(*[st.integers(1, 11)] * 3), st.integers(1, 5), st.integers(1, 5))
def test_it_is_torchs_convolution(shape, inputs, outputs):
    torch.manual_seed(0)
    convolution = Convolution(inputs, outputs, 3, padding=1).eval()
    features = torch.randn(1, inputs, *shape)
    expected = functional.conv3d(features, convolution.weight, convolution.bias, padding=1)
    with torch.no_grad():
        torch.testing.assert_close(convolution(features), expected, atol=2e-5, rtol=0)
