"""A frozen transformer's block as one call to C, where its dense layers are in fixed point.

Beside those layers, torch's attention, activation and dispatch take a third of the time.
"""

from typing import Any

import torch
from torch import Tensor, nn

from oneshot.nn.c_library import call, library
from oneshot.nn.class_token import is_plain
from oneshot.nn.fixed_point import PANEL, Layer

SOURCE = "fused_block.c"


def fuse_blocks(network: nn.Module) -> None:
    """In place, after `use_fixed_point`. Any other kind of block stays torch's."""
    for block in network.modules():
        if is_plain(block) and _suits(block) and library(SOURCE):
            block.forward = _Block(block)


def _suits(block: Any) -> bool:
    from timm.layers.mlp import Mlp
    from timm.layers.norm import LayerNorm

    attention, mlp = block.attn, block.mlp
    return (
        type(mlp) is Mlp
        and type(mlp.norm) is nn.Identity
        and type(mlp.act) is nn.GELU
        and mlp.act.approximate == "none"
        and all(isinstance(each, Layer) for each in _dense_layers(block))
        and all(
            type(each) in (nn.LayerNorm, LayerNorm) and each.bias is not None
            for each in (block.norm1, block.norm2)
        )
        and attention.qkv.in_features == attention.proj.in_features
        and not attention.head_dim % PANEL
    )


def _dense_layers(block: Any) -> list[Any]:
    return [m.forward for m in (block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2)]


class _Block:
    def __init__(self, block: Any) -> None:
        self.layers: list[Layer] = _dense_layers(block)
        self.heads, self.depth = block.attn.num_heads, block.attn.head_dim
        norms, ones = (block.norm1, block.norm2), torch.ones(block.attn.qkv.in_features)
        self.tensors = [
            *(torch.cat([each.weight, each.bias]) for each in norms),
            block.ls1(ones),
            block.ls2(ones),
            torch.tensor([each.eps for each in norms]),
        ]

    def __call__(self, x: Tensor) -> Tensor:
        """`[N, tokens, width]`."""
        out, tokens = x.clone(memory_format=torch.contiguous_format), x.shape[1]
        layers = [field for each in self.layers for field in each.fields()]
        fields = torch.tensor([*layers, *(each.data_ptr() for each in self.tensors), self.heads])
        buffers = (
            torch.empty(x.shape[1:]),
            torch.empty(tokens, max(each.outputs for each in self.layers)),
            torch.empty(2, tokens + PANEL, self.depth),
            max(self.layers, key=lambda each: each.length).scratch(),
        )
        for image in out:
            call(SOURCE, "transform", fields, image, *buffers, tokens)
        return out
