"""Tensors, with JSON metadata and a checksum, as one safetensors file."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from hpo.files.atomic import atomic

Contents = tuple[dict[str, Tensor], dict[str, Any]]


class DamagedError(Exception):
    """The file is not what was written."""


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {**metadata, "crc32": checksum(packed)}
    contents = save(packed, {key: json.dumps(value) for key, value in metadata.items()})
    # The library orders the metadata at random, and equal weights should make equal files.
    end = 8 + int.from_bytes(contents[:8], "little")
    header = json.dumps(json.loads(contents[8:end]), sort_keys=True, separators=(",", ":"))
    with atomic(path) as draft, draft.open("wb") as file:  # so that a full disk is an OSError
        file.writelines([contents[:8], header.encode().ljust(end - 8), memoryview(contents)[end:]])


def read_tensors(path: Path, verify: bool = True) -> Contents:
    """Files of format 1 have no checksum."""
    try:
        with safe_open(path, "pt") as file:
            metadata = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, ValueError, RuntimeError):  # the last includes deep nesting
        raise DamagedError from None
    if verify and "crc32" in metadata and metadata["crc32"] != checksum(tensors):
        raise DamagedError
    return tensors, metadata


def checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            flat = tensors[name].detach().cpu().contiguous().view(-1)
            total = zlib.crc32(flat.view(torch.uint8).numpy().data, total)
    return total
