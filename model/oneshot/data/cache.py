"""Prepared parts on disk: decoded by one process, then mapped into memory by all of them."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import platformdirs
import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from oneshot.config.schema import Image
from oneshot.data.preprocess import prepare
from oneshot.data.splits import EvalSplit
from oneshot.data.tensor_file import write_tensors

VERSION = 2  # raise it when decoding or preprocessing changes

Alphabets = Iterable[tuple[str, Tensor]]
"""Each alphabet's name and its uint8 drawings `[character, drawer, side, side]`."""
Contents = tuple[dict[str, Tensor], dict[str, Any]]


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hpo")


def cached(source: object, options: Image, make: Callable[[], Contents]) -> Contents:
    """What `make` gives. `source` is any JSON value that changes when its files do."""
    key = hashlib.sha256(json.dumps([VERSION, source, options.model_dump()]).encode()).hexdigest()
    path = cache_folder() / "prepared" / f"{key[:24]}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        try:
            return _read(path)
        except (FileNotFoundError, SafetensorError):
            write_tensors(path, *make())
    return _read(path)


def cached_part(source: object, options: Image, decode: Callable[[], Alphabets]) -> EvalSplit:
    def make() -> Contents:
        digest, images, shapes = hashlib.sha256(), [], []
        for name, drawings in decode():
            digest.update(name.encode())
            digest.update(drawings.numpy().data)
            images.append(prepare(drawings.flatten(0, 1)[:, None], options))
            shapes.append([name, *drawings.shape[:2]])
        return {"images": torch.cat(images)}, {"groups": shapes, "digest": digest.hexdigest()}

    tensors, metadata = cached(source, options, make)
    groups, start = {}, 0
    for name, characters, drawers in metadata["groups"]:
        groups[name] = start + torch.arange(characters * drawers).view(characters, drawers)
        start += characters * drawers
    return EvalSplit(tensors["images"], groups, metadata["digest"])


def _read(path: Path) -> Contents:
    with safe_open(path, "pt") as file:
        metadata = {key: json.loads(value) for key, value in file.metadata().items()}
    return load_file(path), metadata
