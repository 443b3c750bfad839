"""A part of a data set: train, validation or test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Part:
    images: Tensor
    """uint8 `[N, 1, size, size]`, with ink as 255."""
    groups: dict[str, Tensor]
    """For each alphabet, a table `[character, drawer]` of positions in `images`."""
    digest: str
    """A hash of the drawings as they were decoded, whichever way they were packed."""

    def with_drawers(self, drawers: slice) -> Self:
        return replace(self, groups={name: t[:, drawers] for name, t in self.groups.items()})

    def with_groups(self, names: Iterable[str]) -> Self:
        return replace(self, groups={name: self.groups[name] for name in names})

    def to(self, device: torch.device) -> Self:
        return replace(self, images=self.images.to(device))
