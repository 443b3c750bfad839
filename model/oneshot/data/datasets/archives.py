"""Reading a data set's files alike from a zip or from the folder that it unpacks to."""

import io
import re
import zipfile
import zlib
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from oneshot.errors import InputError

SIDE = 105


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.zip = None if path.is_dir() else zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise self.damaged("it is cut short or not a zip") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self.zip:
            self.zip.close()

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged ({cause}): delete it and get it again.")

    def matches(self, pattern: str) -> list[re.Match[str]]:
        """The files whose path ends with `pattern`, under any enclosing folders, sorted."""
        if self.zip:
            names = self.zip.namelist()
        else:
            names = [file.relative_to(self.path).as_posix() for file in self.path.rglob("*")]
        ending = re.compile(f"(?:^|/){pattern}$")
        return [match for name in sorted(names) if (match := ending.search(name))]

    def stamp(self, names: list[str]) -> list[object]:
        """A value that changes when one of the named files does."""
        files = [self.path] if self.zip else [self.path / name for name in names]
        stats = [file.stat() for file in files]
        return [str(self.path.resolve()), names, [(s.st_size, s.st_mtime_ns) for s in stats]]

    def read(self, name: str) -> bytes:
        try:
            return self.zip.read(name) if self.zip else (self.path / name).read_bytes()
        except (OSError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise self.damaged(f"{name} cannot be read") from None

    def drawings(self, names: list[str]) -> Tensor:
        """Omniglot's dark-on-light pictures as uint8 `[N, 105, 105]`, with ink as 255."""
        drawings = np.empty((len(names), SIDE, SIDE), np.uint8)
        for position, name in enumerate(names):
            try:
                picture = Image.open(io.BytesIO(self.read(name))).convert("L")
                drawings[position] = np.asarray(picture)
            except (OSError, ValueError, SyntaxError):
                raise self.damaged(f"{name} is not a {SIDE} px picture") from None
        return torch.from_numpy(255 - drawings)
