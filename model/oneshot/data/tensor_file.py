"""Writing tensors, with JSON metadata, as one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from hpo.files import atomic


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
    packed = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    contents = save(packed, {key: json.dumps(value) for key, value in metadata.items()})
    with atomic(path) as draft:
        draft.write_bytes(contents)  # so that a full disk is an OSError
