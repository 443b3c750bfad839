"""Generated alphabets, for a first look with no download.

An alphabet is a stock of curved strokes, a character is three of them, and a drawer copies it with
an unsteady hand. Only Python's own generator and whole pixels are used, so every machine makes the
same drawings.
"""

import random

import numpy as np
import torch
from torch import Tensor

from oneshot.config.schema import Image
from oneshot.data.cache import Alphabets, cached_part
from oneshot.data.splits import EvalSplit

SIDE, CHARACTERS, DRAWERS, STOCK = 32, 20, 8, 14
ALPHABETS = {"train": 16, "validation": 4, "test": 4}
WOBBLE = 0.09  # the farthest that a drawer moves a control point, as a share of the image


def glyph_part(part: str, options: Image) -> EvalSplit:
    def decode() -> Alphabets:
        for number in range(1, ALPHABETS[part] + 1):
            yield f"{part}{number}", _alphabet(random.Random(f"{part}{number}"))

    return cached_part(["glyphs", part], options, decode)


def _alphabet(generator: random.Random) -> Tensor:
    def uniform(*shape: int) -> np.ndarray:
        return np.reshape([generator.random() for _ in range(np.prod(shape))], shape)

    stock = 0.12 + 0.76 * uniform(STOCK, 3, 2)
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < CHARACTERS:
        chosen.add(tuple(sorted(uniform(STOCK).argsort()[:3].tolist())))
    controls = stock[np.array(sorted(chosen))][:, None]  # [character, 1, stroke, point, x or y]
    controls = controls + WOBBLE * (2 * uniform(CHARACTERS, DRAWERS, 3, 3, 2) - 1)
    start, bend, end = (controls[..., point, None, :] for point in range(3))
    t = np.linspace(0, 1, 2 * SIDE)[:, None]
    curves = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
    x, y = (curves * (SIDE - 1)).astype(int).reshape(CHARACTERS * DRAWERS, -1, 2).transpose(2, 0, 1)
    drawings = np.zeros((CHARACTERS * DRAWERS, SIDE, SIDE), np.uint8)
    for down, across in ((0, 0), (0, 1), (1, 0), (1, 1)):
        drawings[np.arange(len(drawings))[:, None], y + down, x + across] = 255
    return torch.from_numpy(drawings).view(CHARACTERS, DRAWERS, SIDE, SIDE)
