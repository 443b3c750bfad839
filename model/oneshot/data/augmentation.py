"""Affine and elastic distortion of a whole batch in one `grid_sample`.

A warp is a small matrix of coefficients. Multiplied by a fixed basis (x, y, 1, then smooth bumps)
it gives, for each output pixel, the point of the drawing to read.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.config.schema import Distortion

PIXEL = 2 / 105  # one pixel of an Omniglot drawing, where an image spans -1 to 1
KNOTS = 4  # an elastic warp moves a grid of 4 × 4 points


@dataclass(frozen=True)
class Affine:
    """The paper's components for N images: degrees `[N]`, and the others `[N, 2]` for x and y."""

    rotation: Tensor
    shear: Tensor
    scale: Tensor
    shift: Tensor


def draw_affine(limits: Distortion, count: int, generator: torch.Generator) -> Affine:
    amounts = torch.rand(count, 7, generator=generator) * 2 - 1
    amounts *= torch.rand(count, 7, generator=generator) < limits.probability
    return Affine(
        rotation=amounts[:, 0] * limits.rotation,
        shear=amounts[:, 1:3] * limits.shear,
        scale=1 + amounts[:, 3:5] * limits.scale,
        shift=amounts[:, 5:7] * limits.shift,
    )


def affine_warps(affine: Affine) -> Tensor:
    """Warps `[N, 3, 2]` that scale, shear, rotate and then shift a drawing."""
    angle = affine.rotation.deg2rad()
    cos, sin, one = angle.cos(), angle.sin(), torch.ones_like(angle)
    rotate = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    shear = torch.stack([one, *affine.shear.unbind(1), one], 1).view(-1, 2, 2)
    a, b, c, d = (rotate @ shear * affine.scale[:, None]).flatten(1).unbind(1)
    # Sampling maps output to input, so it needs the inverse (transposed, for row vectors).
    back = torch.stack([d, -c, -b, a], 1).view(-1, 2, 2) / (a * d - b * c).view(-1, 1, 1)
    return torch.cat([back, -PIXEL * affine.shift[:, None] @ back], 1)


def draw_warps(limits: Distortion, count: int, generator: torch.Generator) -> Tensor:
    """Random warps `[count, terms, 2]`."""
    warps = affine_warps(draw_affine(limits, count, generator))
    if limits.flip:
        mirrored = torch.rand(count, 1, generator=generator) < limits.probability / 2
        warps[:, :, 0] *= torch.where(mirrored, -1, 1)
    if not limits.elastic:
        return warps
    moves = torch.randn(count, KNOTS**2, 2, generator=generator) * limits.elastic * PIXEL
    moves *= torch.rand(count, 1, 1, generator=generator) < limits.probability
    return torch.cat([warps, moves], 1)


def draw_light(limits: Distortion, count: int, channels: int, generator: torch.Generator) -> Tensor:
    """A gain and an offset `[count, 2, channels, 1, 1]` for each channel of each image."""
    amounts = (torch.rand(count, 2 + channels, generator=generator) * 2 - 1) * limits.light
    amounts *= torch.rand(count, 1, generator=generator) < limits.probability
    gain = 1 + amounts[:, :1] + amounts[:, 2:] / 4
    offset = (amounts[:, 1:2] - amounts[:, :1]) / 2
    return torch.stack([gain, offset.expand_as(gain)], 1)[..., None, None]


def warp_basis(limits: Distortion, size: int) -> Tensor:
    """The value `[size², terms]` of each term at each pixel."""
    centres = (torch.arange(size) * 2 + 1) / size - 1
    y, x = torch.meshgrid(centres, centres, indexing="ij")
    terms = torch.stack([x, y, torch.ones_like(x)])
    if limits.elastic:
        knots = torch.eye(KNOTS**2).view(1, -1, KNOTS, KNOTS)
        bumps = functional.interpolate(knots, (size, size), mode="bicubic", align_corners=True)
        terms = torch.cat([terms, bumps[0]])
    return terms.flatten(1).T.contiguous()


def distort(images: Tensor, warps: Tensor, basis: Tensor) -> Tensor:
    """Resample float images `[N, channels, size, size]`.

    Outside a drawing there is blank paper, and outside a photograph its reflection.
    """
    points = warps.mT.flatten(0, 1) @ basis.T  # one large product is far quicker than N thin ones
    grid = points.view(-1, 2, *images.shape[2:]).permute(0, 2, 3, 1)
    outside = "zeros" if images.shape[1] == 1 else "reflection"
    return functional.grid_sample(images, grid, padding_mode=outside, align_corners=False)
