"""Perceptual hashes, by which a copy is known after it was resized, inverted or saved again."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor

SIDE, FREQUENCIES, BITS = 32, 16, 256
# Bits in which a copy may differ. Different drawings lie closer together than photographs do.
NEAR = {"drawings": 14, "photographs": 26}
CHUNK = 2048


@dataclass(frozen=True)
class Seen:
    """Every image that trained a model or chose it, class after class."""

    signatures: Tensor
    counts: Tensor

    def copies(self, signatures: Tensor, kind: str) -> Tensor:
        """For each image, the class that has a copy of it, or -1."""
        classes = torch.arange(len(self.counts)).repeat_interleave(self.counts)
        return torch.cat([classes, torch.tensor([-1])])[nearest(signatures, self.signatures, kind)]


def thumbnail(picture: PIL.Image.Image) -> NDArray[np.uint8]:
    return np.asarray(picture.convert("L").resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR))


def signatures(thumbnails: NDArray[np.uint8]) -> Tensor:
    """`[N, 32, 32]` to uint8 `[N, 32]`: the side of 256 fixed planes on which each one's edges lie.

    Models store these, so they must never change. One that is blank has no bit set.
    """
    pixels = thumbnails.reshape(-1, SIDE**2).astype(np.float32)
    sides = (pixels - pixels.mean(1, keepdims=True)) @ _planes() > 0
    return torch.from_numpy(np.packbits(sides, 1))


def nearest(queries: Tensor, known: Tensor, kind: str, earlier_only: bool = False) -> Tensor:
    """For each query, the position in `known` of a copy of it, or -1.

    With `earlier_only`, the two are one list, and a query is compared with those before it.
    """
    found = torch.full((len(queries),), -1)
    for start in range(0, len(queries), CHUNK):
        asked, place = _signs(queries[start : start + CHUNK]), found[start : start + CHUNK]
        for first in range(0, start + 1 if earlier_only else len(known), CHUNK):
            agreement = (asked @ _signs(known[first : first + CHUNK]).T).abs_()
            if earlier_only and first == start:
                agreement.tril_(-1)
            best, where = agreement.max(1)
            is_copy = (best >= BITS - 2 * NEAR[kind]) & (place < 0)
            place[is_copy] = where[is_copy] + first
    return found


def _signs(packed: Tensor) -> Tensor:
    signs = torch.from_numpy(np.unpackbits(packed.numpy(), 1)).float() * 2 - 1
    return signs * packed.any(1, keepdim=True)


@cache
def _planes() -> NDArray[np.float32]:
    """`[pixel, bit]`: cosines of low frequency, the finer ones weighing more, mixed at random."""
    frequency = np.arange(FREQUENCIES)
    waves = np.cos(np.pi * np.outer(np.arange(SIDE) + 0.5, frequency) / SIDE)
    weights = np.hypot(frequency[:, None], frequency).ravel()
    mixing = np.random.RandomState(0).standard_normal((FREQUENCIES**2, BITS))  # a frozen stream
    planes: NDArray[np.float32] = ((np.kron(waves, waves) * weights) @ mixing).astype(np.float32)
    return planes
