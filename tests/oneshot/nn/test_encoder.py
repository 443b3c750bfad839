import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import Block

from oneshot.config.encoders import RESNET, SMALL, VIT
from oneshot.config.schema import Encoder
from oneshot.errors import InputError
from oneshot.nn.backbone import Backbone
from oneshot.nn.encoder import EncoderHead, Projection, encoder_size
from oneshot.nn.encoder_weights import weights_file
from oneshot.nn.int8 import Int8Block


@pytest.mark.parametrize("name", [SMALL, RESNET, VIT, "test_convnext", "test_efficientnet"])
def test_the_last_tap_is_what_timm_itself_computes_from_the_same_weights(name, tmp_path):
    size = {"img_size": 56} if name == VIT else {}
    theirs, images = timm.create_model(name, **size).eval(), torch.rand(2, 3, 56, 56)
    save_file(theirs.state_dict(), tmp_path / "own.safetensors")
    ours = Backbone(name, 56, tmp_path / "own.safetensors")
    mean, std = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        found = theirs.forward_features((images - mean) / std)
        expected = found[:, 0] if name == VIT else None
        if name != VIT:  # without what some add after their last stage
            found = theirs.forward_intermediates((images - mean) / std, 1)[1][0]
            expected = found.amax((2, 3))
        for backbone in (ours, ours.fused()):
            assert torch.allclose(backbone(images)[:, 0], expected, atol=1e-3 * expected.std())
        assert torch.equal(ours.cut(2)(images), ours.every_tap(images)[2])


@pytest.mark.parametrize(
    ("name", "int8", "most"), [(SMALL, 0, 1e-4), (RESNET, 0, 1e-4), (VIT, 12, 0.2)]
)
@torch.no_grad()
def test_on_the_host_every_tap_is_close_to_timms_and_each_image_is_on_its_own(name, int8, most):
    backbone = Backbone(name, 112, weights_file(Encoder(name=name)))
    noise = torch.rand(4, 3, 14, 14, generator=torch.Generator().manual_seed(0))
    images, quick = torch.nn.functional.interpolate(noise, 112), backbone.for_host(int8)
    for found, expected in zip(quick.every_tap(images), backbone.every_tap(images), strict=True):
        assert 0 < (found - expected).norm() / expected.norm() < most
    others = torch.cat([torch.ones(3, 3, 112, 112), images[:1]])
    assert torch.equal(quick(others)[3], quick(images)[0])


@torch.no_grad()
def test_a_quantised_block_is_timms_but_for_rounding():
    torch.manual_seed(0)
    block, x = (
        Block(64, 2, qkv_bias=True, init_values=1.0).requires_grad_(False),
        torch.randn(2, 9, 64),
    )
    for each in block.parameters():
        each.normal_(std=1 if each.dim() == 1 else each.shape[1] ** -0.5)
    assert (Int8Block(block)(x) - block(x)).norm() < 0.04 * (block(x) - x).norm()


def test_only_the_encoder_whose_accuracy_was_measured_is_quantised():
    assert Encoder(name=VIT, int8=True).quantised and not Encoder(name=VIT).quantised
    assert not Encoder(name="vit_base_patch14_dinov2", int8=True).quantised
    assert not Encoder(name=VIT, weights="mine.safetensors", int8=True).quantised


@pytest.mark.parametrize("name", [VIT, "test_vit", SMALL])
def test_asking_for_the_token_only_does_not_change_it(name):
    backbone, images = Backbone(name, 112, None).cut(1), torch.rand(2, 3, 112, 112)
    assert torch.allclose(backbone(images, True)[:, 0], backbone(images)[:, 0], atol=1e-4)


def test_a_resnets_cost_is_the_published_one():
    macs, weights = encoder_size(Encoder(name=RESNET, size=224))
    assert macs == pytest.approx(1.81e9, rel=0.01) and weights == 11_689_512 - 513_000


@pytest.mark.parametrize("name", ["hf-hub:someone/model", "local-dir:/tmp", "resnet19"])
def test_a_name_that_is_not_one_of_timms_own_is_refused(name):
    with pytest.raises(InputError, match="timm does not know"):
        Backbone(name, 56, None)


@pytest.mark.parametrize("each", [2, 20])
def test_whitening_is_by_the_shrunk_covariance_within_classes(each):
    pooled = torch.randn(5 * each, 1, 5, 16, generator=torch.Generator().manual_seed(0))
    projection = Projection(Encoder(pooling="token", shrinkage=0.5), 16)
    projection.fit(pooled, torch.full((5,), each))
    x = torch.nn.functional.normalize(pooled[:, 0, 0].double()).view(5, each, 16)
    residuals, centred = (
        (x - x.mean(1, keepdim=True)).flatten(0, 1),
        (x - x.mean((0, 1))).flatten(0, 1),
    )
    covariance = residuals.T @ residuals
    inner = (
        centred @ (covariance + 0.5 * covariance.trace() / 16 * torch.eye(16)).inverse() @ centred.T
    )
    cosines = inner / torch.outer(inner.diagonal(), inner.diagonal()).sqrt()
    found = projection(pooled)
    assert torch.allclose(
        EncoderHead(16).table(found, found).double(), 16 * (cosines - 1), atol=1e-3
    )
