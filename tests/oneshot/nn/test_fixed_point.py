import copy
import shutil
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import RmsNorm, SwiGLU
from timm.models.vision_transformer import Block
from torch import nn

from oneshot.config.encoders import PINNED, SMALL, VIT
from oneshot.config.schema import Encoder
from oneshot.nn import c_library, fixed_point, fused_block
from oneshot.nn.backbone import Backbone
from oneshot.nn.encoder_weights import weights_file
from tests.conftest import require


@pytest.fixture(scope="module", params=["native", "AVX2"])
def compiled(request):
    require(shutil.which("cc") and torch.cpu.get_capabilities().get("avx2"), "no cc, or no AVX2")
    with pytest.MonkeyPatch.context() as patch:
        c_library.library.cache_clear()
        if request.param == "AVX2" or not c_library.library(fixed_point.SOURCE):
            flags = [each.replace("native", "haswell") for each in c_library.COMPILE]
            patch.setattr(c_library, "COMPILE", flags)
            c_library.library.cache_clear()
        assert c_library.library(fixed_point.SOURCE)
        yield
    c_library.library.cache_clear()


def rounded(layer):
    with mock.patch.object(fixed_point, "FEWEST_WEIGHTS", 0):
        fixed_point.use_fixed_point(other := copy.deepcopy(layer))
    fused_block.fuse_blocks(other)
    return other


def error(found, expected):
    assert found.shape == expected.shape
    return ((found - expected).norm() / expected.norm()).item()


@given(
    inputs=st.integers(20, 300),
    outputs=st.sampled_from([32, 96]),
    rows=st.integers(1, 170),
    scale=st.sampled_from([1e-8, 1, 1e8]),
)
@torch.no_grad()
def test_a_dense_layer_is_close_at_any_scale_and_each_row_is_on_its_own(
    compiled, inputs, outputs, rows, scale
):
    torch.manual_seed(rows)
    layer, x = nn.Linear(inputs, outputs, bias=scale > 1e-8), scale * torch.randn(2, rows, inputs)
    found = rounded(layer)(x)
    assert 1e-5 < error(found, layer(x)) < 1e-4
    assert torch.equal(rounded(layer)(x[1, -1:]), found[1, -1:])


@given(
    size=st.sampled_from([(1, 1), (3, 3), (7, 7), (1, 3), (4, 2)]),
    stride=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    padding=st.tuples(st.integers(0, 3), st.integers(0, 3)),
    sides=st.tuples(st.integers(7, 12), st.integers(7, 12)),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
@torch.no_grad()
def test_a_convolution_of_any_shape_is_close(compiled, size, stride, padding, sides, layout):
    torch.manual_seed(0)
    layer = nn.Conv2d(-(-128 // (size[0] * size[1])), 64, size, stride, padding)
    x = torch.randn(3, layer.in_channels, *sides).contiguous(memory_format=layout)
    assert 1e-5 < error(rounded(layer)(x), layer(x)) < 1e-4


@torch.no_grad()
def test_the_greatest_sums_do_not_overflow_and_what_is_no_number_stays_so(compiled):
    layer = nn.Linear(4608, 32, bias=False)
    layer.weight[:4] = torch.stack([torch.ones(4608), -torch.ones(4608), *torch.eye(2, 4608)])
    layer.weight[4] = 0
    x = torch.cat([layer.weight[:5], torch.full((1, 4608), torch.nan)])
    found, expected = rounded(layer)(x)[:, :5], layer(x)[:, :5]
    assert torch.allclose(found, expected, rtol=2e-4, equal_nan=True)


def random_block(width, heads, **options):
    torch.manual_seed(width)
    block = Block(width, heads, **options).eval().requires_grad_(False)
    for each in block.parameters():
        each.normal_(std=1 if each.dim() == 1 else each.shape[1] ** -0.5)
    return block


@given(
    heads=st.integers(1, 3),
    depth=st.sampled_from([32, 64, 96]),
    tokens=st.integers(1, 170),
    mlp_ratio=st.sampled_from([1, 4]),
    qkv_bias=st.booleans(),
    init_values=st.sampled_from([None, 1.0]),
    scale=st.sampled_from([1e-4, 1, 1e4]),
)
def test_a_fused_block_is_close_to_timms_and_each_image_is_on_its_own(
    compiled, heads, depth, tokens, scale, mlp_ratio, qkv_bias, init_values
):
    options = {"mlp_ratio": mlp_ratio, "qkv_bias": qkv_bias, "init_values": init_values}
    block = random_block(heads * depth, heads, **options)
    x, fused = scale * torch.randn(2, tokens, heads * depth), rounded(block)
    expected = block(x)
    fused.attn = fused.mlp = None
    found = fused(x)
    assert error(found - x, expected - x) < 5e-4
    assert torch.equal(fused(x[1:]), found[1:])


def test_a_fused_block_bears_huge_scores_and_what_is_no_number_stays_so(compiled):
    block, x = random_block(64, 2), torch.randn(2, 9, 64)
    block.norm1.weight *= 30
    block.norm2.weight *= 30
    x[1, 4, 7] = torch.nan
    found, expected = rounded(block)(x), block(x)
    assert error(found[0], expected[0]) < 5e-3
    assert found[1].isnan().all()


def test_a_copy_of_a_fused_block_reads_its_own_weights(compiled):
    fused, x = rounded(random_block(64, 2)), torch.randn(1, 9, 64)
    expected, other = fused(x), copy.deepcopy(fused)
    fused.attn.proj.forward.units.zero_()
    assert not torch.equal(fused(x), expected)
    assert torch.equal(other(x), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"heads": 4},
        {"qk_norm": True},
        {"scale_mlp_norm": True},
        {"act_layer": nn.SiLU},
        {"act_layer": lambda: nn.GELU("tanh")},
        {"norm_layer": RmsNorm},
        {"mlp_layer": SwiGLU},
    ],
)
def test_other_blocks_stay_timms(compiled, options):
    block, x = random_block(64, **{"heads": 2} | options), torch.randn(1, 9, 64)
    assert torch.equal((other := rounded(block))(x), Block.forward(other, x))


@pytest.mark.parametrize("name", sorted(set(PINNED) - {SMALL}))
@torch.no_grad()
def test_a_default_encoders_features_are_close_at_every_tap(compiled, name):
    backbone = Backbone(name, 112, weights_file(Encoder(name=name)))
    noise = torch.rand(2, 3, 14, 14, generator=torch.Generator().manual_seed(0))
    images = nn.functional.interpolate(noise, 112, mode="bilinear")
    found = backbone.fused(fixed_point=True).every_tap(images)
    errors = list(map(error, found, backbone.every_tap(images)))
    assert 1e-5 < max(errors) < 1e-3


def test_every_block_of_the_default_vit_is_fused(compiled):
    blocks = Backbone(VIT, 56, None).fused(fixed_point=True).blocks
    assert [type(each.forward) for each in blocks] == [fused_block._Block] * 12


@pytest.mark.parametrize("options", [{"groups": 2}, {"dilation": 2}, {"padding": "same"}])
def test_other_convolutions_stay_in_float32(compiled, options):
    layer, x = nn.Conv2d(64, 64, 3, **options), torch.randn(1, 64, 6, 6)
    assert torch.equal(rounded(layer)(x), layer(x))


def test_without_a_compiler_torch_does_the_work(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(fixed_point, "library", c_library.library.__wrapped__)
    layer, x = nn.Linear(128, 32), torch.rand(2, 128)
    assert torch.equal(rounded(layer)(x), layer(x))
