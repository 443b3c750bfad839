"""Drawings of any size to the images that a network sees."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.config.schema import Image

REACH = 2.0  # a centred image reaches this many root-mean-square radii of ink from its middle


def prepare(drawings: Tensor, options: Image) -> Tensor:
    """Square uint8 drawings `[N, 1, side, side]`, with ink as 255, to `[N, 1, size, size]`."""
    if is_ready(drawings, options):
        return drawings
    return torch.cat([resample(chunk / 255, options) for chunk in drawings.split(32)])


def is_ready(drawings: Tensor, options: Image) -> bool:
    plain = options.kind == "photographs" or not options.centre
    return plain and drawings.shape[-1] == options.size


def resample(ink: Tensor, options: Image) -> Tensor:
    size = options.size
    if options.centre:
        weights = _weights(*_windows(ink, options.stretch), ink.shape[-1], size)
        ink = weights[:, 1:] @ ink @ weights[:, :1].mT
    else:
        ink = functional.interpolate(ink, (size, size), mode="bilinear", antialias=True)
    return (ink * 255).round().clamp(0, 255).to(torch.uint8)


def _windows(ink: Tensor, stretch: float) -> tuple[Tensor, Tensor]:
    """The middle and reach `[N, x or y, 1]` that frame each drawing by the moments of its ink."""
    side = ink.shape[-1]
    position = _centres(side)
    profiles = torch.cat([ink.sum(2), ink.sum(3)], 1)  # [N, x or y, side]
    profiles = profiles / profiles.sum(2, keepdim=True).clamp(min=1e-6)
    mean = (profiles * position).sum(2, keepdim=True)
    variance = (profiles * (position - mean) ** 2).sum(2)
    variance = variance.mean(1, keepdim=True).lerp(variance, stretch)
    reach = REACH * (2 * variance).sqrt().clamp(min=2 / side)
    return mean, reach[:, :, None]


def _weights(middle: Tensor, reach: Tensor, side: int, size: int) -> Tensor:
    """How much each source pixel gives to each new one, along an axis: `[N, x or y, size, side]`.

    It interpolates at least as finely as the source and averages, so no thin stroke is missed.
    """
    fine = math.ceil(side / size)
    points = middle + reach * _centres(size * fine)
    weights = (1 - (points[..., None] - _centres(side)).abs() * (side / 2)).clamp(min=0)
    return weights.reshape(-1, 2, size, fine, side).mean(3)


def _centres(pixels: int) -> Tensor:
    return (torch.arange(pixels) * 2 + 1) / pixels - 1
