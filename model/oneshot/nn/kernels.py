"""A convolution and its max-pooling on a CPU, with C kernels for what torch does wastefully.

Pooling passes a gradient to one output in four, and torch multiplies the other three's zeros too.
It also writes out all of the first layer's outputs, which take longer to store than to compute.
`torch.compile` mends neither, and would take longer than a trial. The kernels compile in under a
second, for the CPU at hand. With no compiler, torch does the work.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.nn.c_library import call, library

CHANNELS = 16  # the widest vector
TILE = 9  # as in kernels.c
MOST_FIRST_TAPS = 128  # with more weights in a first filter, the multiplying is what counts
MOST_THREADS = 2  # the kernels use one, and with more than this torch's overtake them
SOURCE = "kernels.c"

_call = partial(call, SOURCE)


def pooled_convolution(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """`max_pool2d(layer(x), 2)`, on the host."""
    half, padding = torch.is_autocast_enabled("cpu"), int(layer.padding[0])
    kind = torch.bfloat16 if half else torch.float32
    first = layer.in_channels <= 3 and layer.weight[0].numel() <= MOST_FIRST_TAPS
    # AMX multiplies the zeros faster than anything can skip them.
    later = not (layer.in_channels % CHANNELS or (half and _has_amx()))
    suits = not layer.out_channels % CHANNELS and (later or (first and not x.requires_grad))
    if not (suits and torch.get_num_threads() <= MOST_THREADS and library(SOURCE)):
        return functional.max_pool2d(layer(x), 2)
    if later:
        pooled: Tensor = _Later.apply(_channels_last(x.to(kind)), layer.weight, padding)
    else:
        padded = functional.pad(x.float(), [padding] * 4).contiguous()
        pooled = _First.apply(padded, layer.weight, kind)
    return pooled if layer.bias is None else pooled + layer.bias.to(kind)[:, None, None]


class _First(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, kind: torch.dtype) -> Tensor:
        (count, colours, side, _), (channels, _, size, _) = images.shape, weight.shape
        offsets, taps = _offsets(colours, side, size), weight.flatten(1).T.contiguous()
        out, which = _outputs(count, channels, (side - size + 1) // 2, kind)
        sizes = *out.shape[:3], kind == torch.bfloat16, side, colours, len(taps)
        _call("first_forward", images, taps, offsets, out, which, *sizes)
        ctx.kept = images, offsets, which, sizes, weight.shape
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        images, offsets, which, sizes, shape = ctx.kept
        taps = torch.zeros(len(offsets), shape[0])
        _call("first_backward", images, taps, offsets, _channels_last(gradient), which, *sizes)
        return None, taps.T.reshape(shape), None


class _Later(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, padding: int) -> Tensor:
        whole = _channels_last(functional.conv2d(x, weight.to(x.dtype), padding=padding))
        count, channels, side, _ = whole.shape
        out, which = _outputs(count, channels, side // 2, x.dtype)
        sizes = *out.shape[:3], x.dtype == torch.bfloat16
        _call("pool_forward", whole, out, which, *sizes, side)
        ctx.kept = x, weight, padding, which, sizes
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, padding, which, sizes = ctx.kept
        (channels, inputs, size, _), side, lanes = weight.shape, x.shape[2], _call("lanes")
        spare = [0, -(size**2) % TILE]  # taps with no weight fill the last tile
        offsets = functional.pad(_offsets(1, side + 2 * padding, size), spare)
        taps = functional.pad(weight.flatten(2), spare)
        tiled = taps.reshape(channels, inputs // lanes, lanes, -1, TILE).permute(1, 3, 0, 4, 2)
        plane = torch.empty((side + 2 * padding) ** 2, lanes)
        room = torch.empty(sizes[2] ** 2, 4, 1 + channels, dtype=torch.int32)
        shared = offsets, plane, room, _channels_last(gradient.float()), which, *sizes
        shared += side, padding, inputs, tiled.shape[1]
        _call("input_gradient", to_inputs := torch.empty_like(x), tiled.contiguous(), *shared)
        _call("weight_gradient", x, sums := torch.zeros(tiled.shape), *shared)
        to_taps = sums.permute(2, 1, 3, 0, 4).reshape(channels, -1, inputs)[:, : size**2]
        return to_inputs, to_taps.mT.unflatten(2, (size, size)), None


@cache
def _has_amx() -> bool:
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


def _offsets(planes: int, side: int, size: int) -> Tensor:
    places = torch.arange(planes * side**2).view(-1, side, side)
    return places[:, :size, :size].contiguous().flatten()


def _outputs(count: int, channels: int, side: int, kind: torch.dtype) -> tuple[Tensor, Tensor]:
    out = torch.empty((count, channels, side, side), dtype=kind, memory_format=torch.channels_last)
    return out, torch.empty_like(out, dtype=torch.int32)


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
