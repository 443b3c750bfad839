import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import Block

from oneshot.config.encoders import RESNET, SMALL, VIT
from oneshot.config.schema import Encoder
from oneshot.errors import InputError
from oneshot.nn.backbone import Backbone
from oneshot.nn.class_token import class_token, is_plain
from oneshot.nn.encoder import EncoderHead, Projection, encoder_size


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


@pytest.mark.parametrize("options", [{}, {"qkv_bias": False}, {"init_values": 0.5}])
def test_the_class_token_alone_has_the_whole_blocks_values_and_gradients(options):
    torch.manual_seed(0)
    block, x = Block(24, 3, **{"qkv_bias": True} | options).double(), torch.randn(4, 7, 24).double()
    inputs = [x.requires_grad_(), *block.parameters()]
    found, expected = (
        (token, *torch.autograd.grad(token.sin().sum(), inputs))
        for token in (class_token(block, x), block(x)[:, 0])
    )
    assert is_plain(block) and all(map(torch.allclose, found, expected))


def test_a_block_that_normalises_its_keys_is_run_whole():
    assert not is_plain(Block(24, 3, qk_norm=True))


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
