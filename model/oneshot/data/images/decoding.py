"""A list of image files as one tensor, decoded once and then read from the cache."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oneshot.config.schema import Image
from oneshot.data.cache import cached
from oneshot.data.images.files import Files
from oneshot.data.images.pictures import UnreadableError, canvas, decode
from oneshot.data.preprocess import prepare

CHUNK = 256


@dataclass(frozen=True)
class Decoded:
    images: Tensor
    hashes: list[int]
    """A hash of each one's pixels, which copies share; 0 for a file that could not be read."""
    digest: str
    """A hash of the files' contents."""


def decode_all(files: Files, names: Sequence[str], options: Image) -> Decoded:
    def make() -> tuple[dict[str, Tensor], dict[str, Any]]:
        shape = len(names), options.channels, options.size, options.size
        images, hashes = torch.zeros(shape, dtype=torch.uint8), [0] * len(names)
        digest = hashlib.sha256()
        with files.reader() as read:
            for start in range(0, len(names), CHUNK):
                canvases = {}
                for position, name in enumerate(names[start : start + CHUNK], start):
                    try:
                        contents = read(name)
                        picture = decode(contents, name)
                    except UnreadableError:
                        continue
                    digest.update(contents)
                    pixel_hash = hashlib.sha256(picture.convert("RGB").tobytes()).digest()
                    hashes[position] = int.from_bytes(pixel_hash[:7]) + 1
                    canvases[position] = canvas(picture, options)
                if canvases:
                    stacked = torch.from_numpy(np.stack(list(canvases.values())))
                    images[list(canvases)] = prepare(stacked, options)
        return {"images": images, "hashes": torch.tensor(hashes, dtype=torch.long)}, {
            "digest": digest.hexdigest()
        }

    tensors, metadata = cached([names, files.stamp(names)], options, make)
    return Decoded(tensors["images"], tensors["hashes"].tolist(), metadata["digest"])
