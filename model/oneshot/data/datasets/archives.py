"""Reading Omniglot's files alike from a zip or from the folder that it unpacks to."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from oneshot.data.images.files import Files
from oneshot.errors import InputError

SIDE = 105


@dataclass(frozen=True)
class Archive:
    files: Files
    read: Callable[[str], bytes]

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.files.root} is damaged ({cause}): delete it and get it again.")

    def matches(self, pattern: str) -> list[re.Match[str]]:
        """The files whose path ends with `pattern`, under any enclosing folders, sorted."""
        names = self.files.names((".png", ".txt"))[0]
        return list(filter(None, map(re.compile(f"(?:^|/){pattern}$").search, names)))

    def drawings(self, names: list[str]) -> Tensor:
        """Omniglot's dark-on-light pictures as uint8 `[N, 105, 105]`, with ink as 255."""
        drawings = np.empty((len(names), SIDE, SIDE), np.uint8)
        for position, name in enumerate(names):
            try:
                picture = Image.open(io.BytesIO(self.read(name)))
                drawings[position] = np.asarray(picture.convert("L"))
            except (OSError, KeyError, ValueError, SyntaxError):
                raise self.damaged(f"{name} is not a {SIDE} px picture") from None
        return torch.from_numpy(255 - drawings)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with (files := Files(path)).reader() as read:
        yield Archive(files, read)
