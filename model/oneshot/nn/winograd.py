"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), in float32 on a CPU.

oneDNN's direct convolution already runs near the processor's peak, so only fewer multiplications
can beat it. A tile of `m` outputs and a filter of `r` taps take `m + r − 1` along each axis, in
place of `m × r`. Every step is a matrix product, so autograd gives the backward pass. The result
differs from the direct one by a few parts in a million.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

POINTS = 0, 1, -1, 2, -2, 0.5, -0.5  # and infinity. More would lose too many digits.
# Fitted to timings: the multiplications that take as long as one transformed value or weight.
VALUE_MACS, WEIGHT_MACS = 38, 24
MOST_VALUES = 2**23  # in a transformed batch, which bounds the memory that it adds


def convolve(layer: nn.Conv2d, x: Tensor, pooled: bool = False) -> Tensor:
    """`layer(x)`. If it is to be `pooled`, an odd last row and column may be left out."""
    side = _output_side(layer, x)
    side -= side % 2 if pooled else 0
    if tile := _best_tile(layer, x, side):
        return _convolved(layer, x, _filters(layer, tile), tile, side)
    return layer.forward(x)


class FrozenConvolution(nn.Module):
    """A layer whose weights never change, so that they are transformed once."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer, self._filters = layer, dict[int, Tensor]()

    def forward(self, x: Tensor) -> Tensor:
        layer, side = self.layer, _output_side(self.layer, x)
        if not (tile := _best_tile(layer, x, side)):
            return layer.forward(x)
        if tile not in self._filters:
            self._filters[tile] = _filters(layer, tile).contiguous()
        return _convolved(layer, x, self._filters[tile], tile, side)


def is_plain(layer: nn.Module) -> bool:
    """Whether it is a dense, square convolution with a stride of one and zeros for padding."""
    return (
        type(layer) is nn.Conv2d
        and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1)
        and (layer.padding_mode, len(set(layer.padding))) == ("zeros", 1)
        and layer.kernel_size[0] == layer.kernel_size[1]
    )


def _output_side(layer: nn.Conv2d, x: Tensor) -> int:
    return x.shape[2] + 2 * int(layer.padding[0]) - layer.kernel_size[0] + 1


def _best_tile(layer: nn.Conv2d, x: Tensor, side: int) -> int | None:
    """The side of the quickest tile, or None where the direct convolution is quicker."""
    if not x.is_cpu or torch.is_autocast_enabled("cpu") or x.shape[2] != x.shape[3]:
        return None
    (outputs, inputs, size, _), count = layer.weight.shape, len(x)
    each = inputs * outputs + (inputs + outputs) * VALUE_MACS
    costs: dict[int | None, int] = {None: count * (side * size) ** 2 * inputs * outputs}
    for tile in range(2, len(POINTS) + 3 - size):
        points = (tile + size - 1) ** 2
        rows = count * points * (-(-side // tile)) ** 2
        if rows * max(inputs, outputs) <= MOST_VALUES:
            costs[tile] = rows * each + WEIGHT_MACS * points * inputs * outputs
    return min(costs, key=costs.__getitem__)


def _convolved(layer: nn.Conv2d, x: Tensor, filters: Tensor, tile: int, side: int) -> Tensor:
    points, tiles, count = tile + layer.kernel_size[0] - 1, -(-side // tile), len(x)
    pixels = functional.pad(x.permute(2, 3, 0, 1), [0, 0] * 3 + [0, 1]).flatten(2).flatten(0, 1)
    places = _places(x.shape[2], int(layer.padding[0]), tile, points, tiles)
    values = _along_both(_interpolation(points), pixels.index_select(0, places))
    products = values.view(points**2, -1, layer.in_channels) @ filters
    tiled = _along_both(_vandermonde(points, tile).T.contiguous(), products)
    tiled = tiled.view(tile, tile, tiles, tiles, count, -1).permute(4, 2, 0, 3, 1, 5)
    output = tiled.reshape(count, tiles * tile, tiles * tile, -1)[:, :side, :side]
    output = output.contiguous() if layer.bias is None else output + layer.bias
    return output.permute(0, 3, 1, 2)


def _along_both(matrix: Tensor, x: Tensor) -> Tensor:
    """`matrix [A, B]` applied to the first two axes of `x [B, B, ...]`, giving `[A, A, rest]`."""
    rows = (matrix @ x.reshape(matrix.shape[1], -1)).view(*matrix.shape, -1)
    return torch.bmm(matrix.expand(len(matrix), -1, -1), rows)


def _filters(layer: nn.Conv2d, tile: int) -> Tensor:
    """The transformed weights, `[points², inputs, outputs]`."""
    size = layer.kernel_size[0]
    matrix = _vandermonde(tile + size - 1, size)
    taps = layer.weight.permute(2, 3, 0, 1).reshape(size**2, -1)
    return (torch.kron(matrix, matrix) @ taps).view(-1, *layer.weight.shape[:2]).mT


@cache
def _places(side: int, padding: int, tile: int, points: int, tiles: int) -> Tensor:
    """Each tile's pixels, as `[point, point, tile, tile]` flattened. Padding is pixel `side²`."""
    pixels = torch.arange(side**2).view(side, side)
    padded = functional.pad(pixels, [padding, padding + points] * 2, value=side**2)
    windows = padded.unfold(0, points, tile).unfold(1, points, tile)[:tiles, :tiles]
    return windows.permute(2, 3, 0, 1).flatten()


@cache
def _vandermonde(points: int, terms: int) -> Tensor:
    """`[points, terms]`, which evaluates a polynomial at the first points and at infinity."""
    finite = torch.tensor(POINTS[: points - 1]).float()[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


@cache
def _interpolation(points: int) -> Tensor:
    return _vandermonde(points, points).double().inverse().T.float().contiguous()
