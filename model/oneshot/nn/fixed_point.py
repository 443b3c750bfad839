"""A frozen encoder's dense layers and convolutions in 16-bit fixed point, on a CPU.

Those products are most of an encoder's time, and a CPU does twice as many in int16 as in float32.
Libraries offer only int8, which changes answers. Each run of 32 inputs is scaled by its own norm,
so no sum can overflow (Cauchy–Schwarz), and no image affects another. The rounding is finer than
float16's. With no C compiler, or on a CPU that gains nothing, the layers stay in float32.
"""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from oneshot.nn.c_library import call, library

SOURCE = "fixed_point.c"
GROUP = 32  # as in the source
GROUP_NORM = 65_000  # of a filter. Times that of a patch, with rounding, it is under 2³¹.
NULL = 0
PANEL = 32  # two of the widest vectors
FEWEST_WEIGHTS = 100_000  # a smaller layer loses in rounding its input what it gains in products


def use_fixed_point(network: nn.Module) -> None:
    """In place, and for inference alone. The float32 weights can still be read."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and _gains(layer) and library(SOURCE):
            layer.forward = Layer(layer)  # type: ignore[method-assign, assignment]


def _gains(layer: nn.Linear | nn.Conv2d) -> bool:
    if type(layer) is nn.Conv2d:
        plain = layer.groups, layer.dilation, layer.padding_mode, type(layer.padding)
        if plain != (1, (1, 1), "zeros", tuple):
            return False
    elif type(layer) is not nn.Linear:
        return False
    return not len(layer.weight) % PANEL and layer.weight.numel() >= FEWEST_WEIGHTS


class Layer:
    """A dense layer is a convolution whose patches are the rows of its input."""

    def __init__(self, layer: nn.Linear | nn.Conv2d) -> None:
        self.convolution = layer if isinstance(layer, nn.Conv2d) else None
        filters = layer.weight.detach().movedim(1, -1).flatten(1)
        filters = functional.pad(filters, [0, -filters.shape[1] % GROUP])
        self.outputs, self.length = filters.shape
        norms = filters.unflatten(1, (-1, GROUP)).norm(dim=2)
        limits = norms.amax(1) / GROUP_NORM, filters.abs().amax(1) / 32767
        self.units = torch.maximum(*limits).clamp(min=1e-30)
        rounded = (filters / self.units[:, None]).round_().short()
        # [panel, pair of inputs, output], where each element is that pair's two weights
        pairs = rounded.view(torch.int32).unflatten(0, (-1, 2 * call(SOURCE, "lanes")))
        self.weights = pairs.mT.contiguous()
        self.bias = torch.zeros(self.outputs) if layer.bias is None else layer.bias.detach()

    def __call__(self, x: Tensor) -> Tensor:
        if self.convolution is None:
            return self._products(x, x.shape[:-1], NULL, 1, x.shape[-1], 0)
        lines, columns = self.convolution.kernel_size
        above, beside = map(int, self.convolution.padding)
        x = x.movedim(1, -1)
        if above or beside:
            x = functional.pad(x, [0, 0, beside, beside, above, above])
        starts = _starts(x.shape, self.convolution.kernel_size, self.convolution.stride)
        width, channels = x.shape[2:]
        out = self._products(x, starts.shape, starts, lines, columns * channels, width * channels)
        return out.movedim(-1, 1)

    def fields(self) -> list[int]:
        """The source's `Layer`. It is not kept, since a copy's addresses are others."""
        addresses = (each.data_ptr() for each in (self.weights, self.units, self.bias))
        return [*addresses, self.length, self.outputs]

    def scratch(self) -> Tensor:
        """It serves any layer with no more inputs."""
        return torch.empty(call(SOURCE, "scratch_size", self.length))

    def _products(self, x: Tensor, shape: torch.Size, starts: Tensor | int, *patch: int) -> Tensor:
        out = torch.empty(*shape, self.outputs)
        tensors = torch.tensor(self.fields()), x.contiguous(), starts, out, self.scratch()
        call(SOURCE, "convolve", *tensors, shape.numel(), *patch)
        return out


@lru_cache(64)
def _starts(shape: torch.Size, size: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """Where each patch begins, in images `[N, height, width, channels]`."""
    pixels = torch.arange(0, shape.numel(), shape[3]).view(shape[:3])
    patches = pixels.unfold(1, size[0], stride[0]).unfold(2, size[1], stride[1])
    return patches[..., 0, 0].contiguous()
