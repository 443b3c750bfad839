"""Drawings of any size to the images that a network sees."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.config import Image

REACH = 2.0  # a centred image reaches this many root-mean-square radii of ink from its middle


def prepare(drawings: Tensor, options: Image) -> Tensor:
    """Square uint8 drawings `[N, 1, side, side]`, with ink as 255, to `[N, 1, size, size]`."""
    if is_ready(drawings, options):
        return drawings
    return torch.cat([resample(chunk / 255, options) for chunk in drawings.split(256)])


def is_ready(drawings: Tensor, options: Image) -> bool:
    plain = options.kind == "photographs" or not options.centre
    return plain and drawings.shape[-1] == options.size


def resample(ink: Tensor, options: Image) -> Tensor:
    size = options.size
    if options.centre:
        # Sample at least as finely as the source and then average, so no thin stroke is missed.
        fine = math.ceil(ink.shape[-1] / size)
        shape = [ink.shape[0], 1, size * fine, size * fine]
        grid = functional.affine_grid(_windows(ink, options.stretch), shape, align_corners=False)
        ink = functional.avg_pool2d(functional.grid_sample(ink, grid, align_corners=False), fine)
    else:
        ink = functional.interpolate(ink, (size, size), mode="bilinear", antialias=True)
    return (ink * 255).round().clamp(0, 255).to(torch.uint8)


def _windows(ink: Tensor, stretch: float) -> Tensor:
    """The matrices `[N, 2, 3]` that frame each drawing by the mean and spread of its ink."""
    side = ink.shape[-1]
    position = (torch.arange(side) * 2 + 1) / side - 1
    profiles = torch.cat([ink.sum(2), ink.sum(3)], 1)  # [N, x or y, side]
    profiles = profiles / profiles.sum(2, keepdim=True).clamp(min=1e-6)
    mean = (profiles * position).sum(2, keepdim=True)
    variance = (profiles * (position - mean) ** 2).sum(2)
    variance = variance.mean(1, keepdim=True).lerp(variance, stretch)
    reach = REACH * (2 * variance).sqrt().clamp(min=2 / side)
    return torch.cat([reach[:, :, None] * torch.eye(2), mean], 2)
