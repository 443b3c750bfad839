import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from oneshot.nn import c_library, kernels
from tests.conftest import require


@pytest.fixture(scope="module", params=["native", "no vectors wider than the baseline's"])
def compiled(request):
    require(shutil.which("cc"), "there is no C compiler")
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "native":
            patch.setattr(c_library, "COMPILE", [f for f in c_library.COMPILE if "march" not in f])
        kernels.library.cache_clear()
        assert kernels.library(kernels.SOURCE)
        yield
    kernels.library.cache_clear()


def results(function, layer, x, half):
    with torch.autocast("cpu", torch.bfloat16, half):
        out = function(layer, x)
    weights = torch.randint(-2, 3, out.shape, generator=torch.Generator().manual_seed(0))
    wanted = [*layer.parameters(), *[x] * x.requires_grad]
    return out, *torch.autograd.grad(out, wanted, weights.to(out.dtype))


def plain(layer, x):
    return functional.max_pool2d(layer(x), 2)


@given(
    inputs=st.sampled_from([1, 3, 16, 32]),
    filters=st.sampled_from([16, 48, 20]),
    size=st.integers(1, 5),
    side=st.integers(7, 12),
    padded=st.booleans(),
    bias=st.booleans(),
    half=st.booleans(),
)
def test_outputs_and_gradients_are_torchs_even_among_ties(
    compiled, inputs, filters, size, side, padded, bias, half
):
    # Small whole numbers add up exactly in any order, and tie often.
    torch.manual_seed(size * side)
    layer = nn.Conv2d(inputs, filters, size, padding=size // 2 * padded, bias=bias)
    for parameter in layer.parameters():
        parameter.data = torch.randint(-1, 2, parameter.shape).float()
    x = torch.randint(2, (3, inputs, side, side)).float().requires_grad_(inputs > 3)
    found = results(kernels.pooled_convolution, layer, x, half)
    for ours, theirs in zip(found, results(plain, layer, x, half), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0.01 * half, atol=0)


def test_a_nan_is_not_pooled_away(compiled):
    x = torch.zeros(1, 1, 4, 4)
    x[0, 0, 3, 3] = torch.nan
    out = kernels.pooled_convolution(nn.Conv2d(1, 16, 1), x)
    assert out.isnan().all(1).flatten().tolist() == [False, False, False, True]


def test_without_a_compiler_torch_does_the_work(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(kernels, "library", kernels.library.__wrapped__)
    layer, x = nn.Conv2d(1, 16, 3), torch.rand(2, 1, 8, 8)
    assert kernels.library(kernels.SOURCE) is None
    assert torch.equal(kernels.pooled_convolution(layer, x), plain(layer, x))
