"""A list of image files as one tensor, decoded once and then read from the cache."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oneshot.config.schema import Image
from oneshot.data.cache import cached
from oneshot.data.images.files import Files
from oneshot.data.images.pictures import Pixels, UnreadableError, canvas, decode
from oneshot.data.preprocess import prepare
from oneshot.data.signatures import BITS, signatures, thumbnail

CHUNK = 64
MOST_THREADS = 8  # each may hold a large picture


@dataclass(frozen=True)
class Decoded:
    images: Tensor
    hashes: list[int]
    """A hash of each one's pixels, which copies share; 0 for a file that could not be read."""
    signatures: Tensor
    digest: str
    """A hash of the files' contents."""


def decode_all(files: Files, names: Sequence[str], options: Image) -> Decoded:
    def make() -> tuple[dict[str, Tensor], dict[str, Any]]:
        shape = len(names), options.channels, options.size, options.size
        images, hashes = torch.zeros(shape, dtype=torch.uint8), torch.zeros(len(names)).long()
        marks, digest = torch.zeros(len(names), BITS // 8, dtype=torch.uint8), hashlib.sha256()

        def one(name: str) -> tuple[bytes, int, Pixels, Pixels] | None:
            try:
                picture = decode(contents := read(name), name, options.white)
            except UnreadableError:
                return None
            pixel_hash = hashlib.sha256(picture.convert("RGB").tobytes()).digest()
            number = int.from_bytes(pixel_hash[:7]) + 1
            return contents, number, canvas(picture, options), thumbnail(picture)

        threads = min(torch.get_num_threads(), MOST_THREADS)
        with files.reader() as read, ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(names), CHUNK):
                results = enumerate(pool.map(one, names[start : start + CHUNK]), start)
                if found := {position: each for position, each in results if each}:
                    contents, numbers, canvases, thumbnails = zip(*found.values(), strict=True)
                    digest.update(b"".join(contents))
                    hashes[list(found)] = torch.tensor(numbers)
                    images[list(found)] = prepare(torch.from_numpy(np.stack(canvases)), options)
                    marks[list(found)] = signatures(np.stack(thumbnails))
        tensors = {"images": images, "hashes": hashes, "signatures": marks}
        return tensors, {"digest": digest.hexdigest()}

    tensors, metadata = cached([names, files.stamp(names)], options, make)
    hashes = tensors["hashes"].tolist()
    return Decoded(tensors["images"], hashes, tensors["signatures"], metadata["digest"])
