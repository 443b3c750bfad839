"""A timm model as a stem and a list of blocks, so that it can be cut short or partly trained."""

import copy
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from oneshot.config.encoders import timm_name
from oneshot.config.schema import TAPS
from oneshot.errors import InputError
from oneshot.nn import int8, winograd
from oneshot.nn.encoder_weights import check_name

POOLED = 5  # a token or maximum, and the cells of a 2 × 2 grid

Extras = tuple[tuple[Any, ...], dict[str, Any]]
"""What a model gives each block beside its input, such as position embeddings."""


class UnbuildableError(InputError):
    """The encoder cannot take images of that size."""


class _StemEnded(Exception):
    pass


class _End(nn.Module):
    """It stands in the blocks' place, and stops timm's own forward pass there.

    It is not called as a module is, since an exporter expects each such call to return.
    """

    def __call__(self, x: Tensor, *others: Any, **named: Any) -> Tensor:
        raise _StemEnded(x, (others, named))

    def __iter__(self) -> Iterator["_End"]:
        yield self


class Backbone(nn.Module):
    def __init__(self, name: str, size: int, weights: Path | None) -> None:
        """With no `weights` file, its tensors are left for the caller to fill."""
        super().__init__()
        self.name, self.size, self.stem = name, size, _created(name, size, weights)
        model: Any = self.stem
        self.mean: Tensor
        self.std: Tensor
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(model.pretrained_cfg[key]).view(-1, 1, 1))
        self.prefix = int(getattr(model, "num_prefix_tokens", 0))
        self.channels_last = str(getattr(model, "output_fmt", "")).endswith("NHWC")
        try:
            self.norm = model.norm if hasattr(model, "num_prefix_tokens") else nn.Identity()
            self.blocks, self.taps = _taken_apart(model)
            self.eval().requires_grad_(False)
            self.widths = [each.shape[2] for each in self.every_tap(torch.zeros(1, 3, size, size))]
        except (AttributeError, AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise UnbuildableError(
                f"{name} cannot be run block by block at {size} px ({str(error)[:100]}): "
                "use another encoder.size, or another encoder."
            ) from None

    def cut(self, layer: int) -> Self:
        """A backbone that ends at that tap, and shares its weights with this one."""
        short = copy.copy(self)
        short._modules = self._modules | {"blocks": self.blocks[: self.taps[layer] + 1]}
        return short

    def start(self, images: Tensor) -> tuple[Tensor, Extras]:
        """Images from 0 to 1, through the stem. A drawing is shown as black on white."""
        images = 1 - images if images.shape[1] == 1 else images
        normalised = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        try:
            self.stem.forward_features(normalised)  # type: ignore[operator]
        except _StemEnded as ended:
            return ended.args[0], ended.args[1]
        raise ValueError("it never calls its first block")

    def through(self, x: Tensor, extras: Extras, first: int = 0, end: int | None = None) -> Tensor:
        for block in list(self.blocks)[first:end]:
            x = block(x, *extras[0], **extras[1])
        return x

    def finish(self, x: Tensor, extras: Extras, first: int, token_only: bool) -> Tensor:
        """`[N, POOLED, channels]`, from block `first` on. With `token_only`, cells may be wrong."""
        from timm.models.vision_transformer import Block

        if not (token_only and self.prefix and type(last := self.blocks[-1]) is Block):
            return self.pooled(self.through(x, extras, first))
        x = self.through(x, extras, first, -1)
        token = x[:, 0] + last.ls1(last.attn(last.norm1(x))[:, 0])
        token = token + last.ls2(last.mlp(last.norm2(token)))  # most of its work, on one token
        pooled: Tensor = self.norm(token).float()[:, None].expand(-1, POOLED, -1)
        return pooled

    def forward(self, images: Tensor, token_only: bool = False) -> Tensor:
        return self.finish(*self.start(images), 0, token_only)

    def every_tap(self, images: Tensor) -> list[Tensor]:
        """The pooled features of each tap, the last first, from one pass."""
        (x, extras), found = self.start(images), {}
        for index in range(len(self.blocks)):
            x = self.through(x, extras, index, index + 1)
            if index in self.taps:
                found[index] = self.pooled(x)
        return [found[index] for index in self.taps]

    def pooled(self, x: Tensor) -> Tensor:
        """A block's output as `[N, POOLED, channels]`, in float32."""
        token = None
        if x.dim() == 3:
            x = self.norm(x)
            token, x = x[:, 0] if self.prefix else None, x[:, self.prefix :]
            x = x.mT.unflatten(2, (round(x.shape[1] ** 0.5), -1))
        elif self.channels_last:
            x = x.permute(0, 3, 1, 2)
        half = -(-x.shape[2] // 2)
        cells = functional.avg_pool2d(x.float(), half, max(x.shape[2] - half, 1))
        cells = cells.flatten(2).mT.expand(-1, POOLED - 1, -1)
        token = x.amax((2, 3)) if token is None else token
        return torch.cat([token[:, None].float(), cells], 1)

    def fused(self) -> Self:
        """A copy with each batch normalisation folded into its convolution. It is never stored."""
        fused, images = copy.deepcopy(self), torch.linspace(0, 1, 3 * self.size**2)
        if not any(isinstance(each, nn.BatchNorm2d) for each in self.modules()):
            return fused.to(memory_format=torch.channels_last)
        images = images.view(1, 3, self.size, self.size).to(self.mean.device)
        for convolution, norm in list(fused._foldable(images)):
            parent, _, child = norm.rpartition(".")
            batch_norm: Any = fused.get_submodule(norm)
            layer: Any = fused.get_submodule(convolution)
            fused.set_submodule(convolution, fuse_conv_bn_eval(layer, batch_norm))
            # timm's normalisation may hold the activation too.
            fused.get_submodule(parent).add_module(child, getattr(batch_norm, "act", nn.Identity()))
        # It is wrong where a convolution's output is also used elsewhere.
        expected = self(images)
        sound = torch.allclose(fused(images), expected, atol=1e-3 * expected.std().item())
        return (fused if sound else copy.deepcopy(self)).to(memory_format=torch.channels_last)

    def for_host(self, int8_blocks: int) -> Self:
        """A fused copy with quicker layers for a CPU, which can be neither moved nor exported.

        Its first `int8_blocks` blocks are quantised, which only the default ViT's can be.
        """
        fused = self.fused()
        for name, layer in list(fused.named_modules()):
            if winograd.is_plain(layer) and layer.kernel_size[0] > 1:
                fused.set_submodule(name, winograd.FrozenConvolution(layer))
        for index, block in enumerate(fused.blocks[:int8_blocks]):
            fused.blocks[index] = int8.Int8Block(block)
        return fused

    def _foldable(self, images: Tensor) -> Iterator[tuple[str, str]]:
        """Each convolution whose output goes straight to a batch normalisation."""
        calls: list[tuple[nn.Module, Tensor, Tensor]] = []
        names: dict[nn.Module, str] = {
            m: n for n, m in self.named_modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)
        }
        hooks = [m.register_forward_hook(lambda m, x, y: calls.append((m, x[0], y))) for m in names]
        self(images)
        for hook in hooks:
            hook.remove()
        for (first, _, output), (second, given, _) in itertools.pairwise(calls):
            in_order = isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d)
            if in_order and output is given:
                yield names[first], names[second]


def _created(name: str, size: int, weights: Path | None) -> nn.Module:
    import timm

    check_name(name)
    logging.getLogger("timm").setLevel(logging.ERROR)
    overlay = {"file": str(weights), "custom_load": False} if weights else {}
    options: dict[str, Any] = {
        "pretrained": bool(weights),
        "pretrained_cfg_overlay": overlay,
        "num_classes": 0,
    }
    try:
        with torch.random.fork_rng([]):
            try:
                return timm.create_model(timm_name(name), img_size=size, **options).eval()
            except TypeError:  # a convolutional network takes any size
                return timm.create_model(timm_name(name), **options).eval()
    except (RuntimeError, SafetensorError, AssertionError, KeyError) as error:
        cause = " ".join(str(error).split())[:150]
        kind = UnbuildableError if isinstance(error, AssertionError) else InputError
        raise kind(f"{name} cannot be made from {weights} ({cause}): check both.") from None


def _taken_apart(model: Any) -> tuple[nn.ModuleList, list[int]]:
    """The blocks and the taps, the last tap first. `model` is left with its stem alone."""
    stages = [each["module"] for each in model.feature_info]
    folder = stages[-1].split(".")[: -1 if stages[-1].count(".") < 2 else 1]
    parent, prefix = model.get_submodule(".".join(folder)), "".join(f"{f}." for f in folder)
    children = [name for name, _ in parent.named_children()]
    inside = [name.removeprefix(prefix) for name in stages if name.startswith(prefix)]
    ends = [children.index(name.partition(".")[0]) for name in inside]
    first = 0 if folder else ends[max(len(ends) - TAPS, 0)]
    blocks = nn.ModuleList(getattr(parent, name) for name in children[first : ends[-1] + 1])
    for name in [".".join(folder)] if folder else children[first:]:
        model.set_submodule(name, _End())
    top = [name for name, _ in model.named_children()]
    for name in top[top.index(folder[0]) + 1 :] if folder else ():
        model.add_module(name, nn.Identity())
    # A transformer's blocks are all alike, so its taps are a sixth of its depth apart.
    taps = [end - first for end in ends[:: -max(len(ends) // 6, 1)] if end >= first]
    return blocks, (taps + taps[-1:] * TAPS)[:TAPS]
