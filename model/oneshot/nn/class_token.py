"""A transformer block's output at its class token alone.

With one query, the keys' and values' projections can be applied to that query and to the mixed
tokens, in place of every token. That is the same sum in another order, and a fiftieth of the work.
"""

from typing import Any

import torch
from torch import Tensor, nn


def is_plain(block: nn.Module) -> bool:
    """Whether it is timm's usual block, with nothing between its attention's two projections."""
    from timm.layers.attention import Attention
    from timm.models.vision_transformer import Block

    if type(block) is not Block or type(block.attn) is not Attention:
        return False
    idle = nn.Identity | nn.Dropout
    working = {name for name, each in block.attn.named_children() if not isinstance(each, idle)}
    return working == {"qkv", "proj"}


def class_token(block: Any, x: Tensor) -> Tensor:
    """`block(x)[:, 0]`, for a plain block in evaluation mode."""
    attention, tokens = block.attn, block.norm1(x)
    shape = 3, attention.num_heads, attention.head_dim
    weights = attention.qkv.weight.unflatten(0, shape)
    keys, values = weights[1], weights[2]
    query = attention.qkv(tokens[:, 0]).unflatten(1, shape)[:, 0] * attention.scale
    # The keys' bias adds the same to every score, so the softmax does not see it.
    shares = (torch.einsum("nhd,hdc->nhc", query, keys) @ tokens.mT).softmax(2)
    mixed = torch.einsum("nhc,hdc->nhd", shares @ tokens, values).flatten(1)
    if attention.qkv.bias is not None:
        mixed = mixed + attention.qkv.bias.view(3, -1)[2]
    token = x[:, 0] + block.ls1(attention.proj(mixed))
    output: Tensor = token + block.ls2(block.mlp(block.norm2(token)))
    return output
