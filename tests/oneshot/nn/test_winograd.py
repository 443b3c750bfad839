from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from oneshot.nn import winograd


@given(
    shape=st.sampled_from([(s, tile) for s in range(2, 8) for tile in range(2, 10 - s)]),
    side=st.integers(8, 15),
    padded=st.booleans(),
    bias=st.booleans(),
    pooled=st.booleans(),
)
def test_outputs_and_gradients_are_those_of_the_direct_convolution(
    shape, side, padded, bias, pooled
):
    (size, tile), _ = shape, torch.manual_seed(side)
    layer = nn.Conv2d(3, 5, size, padding=size // 2 * padded, bias=bias)
    x = torch.randn(2, 3, side, side, requires_grad=True)

    def results(output):
        output = functional.avg_pool2d(output, 2) if pooled else output
        return output, *torch.autograd.grad(output.sin().sum(), [x, *layer.parameters()])

    with mock.patch.object(winograd, "_best_tile", return_value=tile):
        found = results(winograd.convolve(layer, x, pooled))
        assert torch.allclose(winograd.FrozenConvolution(layer)(x), layer(x), atol=1e-4)
    for ours, theirs in zip(found, results(layer(x)), strict=True):
        assert ours.shape == theirs.shape and (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize(
    ("channels", "images", "half", "direct"),
    [(64, 64, False, False), (1, 64, False, True), (64, 64, True, True), (64, 2000, False, True)],
    ids=["wide", "a first layer", "bfloat16", "too large to keep"],
)
def test_it_is_used_only_where_it_pays(channels, images, half, direct):
    layer, x = nn.Conv2d(channels, 64, 3, padding=1), torch.zeros(images, channels, 8, 8)
    with torch.autocast("cpu", torch.bfloat16, half):
        assert (winograd._best_tile(layer, x, 8) is None) == direct
