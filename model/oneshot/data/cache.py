"""Prepared parts on disk: decoded by one process, then mapped into memory by all of them."""

import hashlib
import json
from collections.abc import Callable, Iterable

import numpy as np
import PIL.Image
import torch
from filelock import FileLock
from torch import Tensor

from hpo.files.disk import cache_folder
from oneshot.config.schema import Image
from oneshot.data.preprocess import prepare
from oneshot.data.signatures import signatures, thumbnail
from oneshot.data.splits import EvalSplit
from oneshot.data.tensor_file import Contents, DamagedError, read_tensors, write_tensors

VERSION = 4  # raise it when decoding or preprocessing changes

Alphabets = Iterable[tuple[str, Tensor]]
"""Each alphabet's name and its uint8 drawings `[character, drawer, side, side]`."""


def cached(
    source: object, options: Image, make: Callable[[], Contents], wait: bool = True
) -> Contents:
    """What `make` gives. `source` is any JSON value that changes when its files do.

    Without `wait`, it raises `filelock.Timeout` while another process is making it.
    """
    key = hashlib.sha256(json.dumps([VERSION, source, options.model_dump()]).encode()).hexdigest()
    path = cache_folder() / "prepared" / f"{key[:24]}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), blocking=wait):
        try:
            return read_tensors(path, verify=False)
        except DamagedError:
            write_tensors(path, *make())
    return read_tensors(path, verify=False)


def cached_part(source: object, options: Image, decode: Callable[[], Alphabets]) -> EvalSplit:
    def make() -> Contents:
        digest, images, shapes, marks = hashlib.sha256(), [], [], []
        for name, drawings in decode():
            digest.update(name.encode())
            digest.update(drawings.numpy().data)
            images.append(prepare(drawings.flatten(0, 1)[:, None], options))
            shapes.append([name, *drawings.shape[:2]])
            pictures = map(PIL.Image.fromarray, drawings.flatten(0, 1).numpy())
            marks.append(signatures(np.stack(list(map(thumbnail, pictures)))))
        tensors = {"images": torch.cat(images), "signatures": torch.cat(marks)}
        return tensors, {"groups": shapes, "digest": digest.hexdigest()}

    tensors, metadata = cached(source, options, make)
    groups, start = {}, 0
    for name, characters, drawers in metadata["groups"]:
        groups[name] = start + torch.arange(characters * drawers).view(characters, drawers)
        start += characters * drawers
    return EvalSplit(tensors["images"], groups, metadata["digest"], tensors["signatures"])
