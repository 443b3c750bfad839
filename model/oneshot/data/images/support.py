"""The files of a support folder, and of a list of queries."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from oneshot.data.images.files import Files
from oneshot.errors import InputError


def support_files(folder: Path) -> dict[str, list[Path]]:
    """Each label's pictures, from `LABEL.png` and `LABEL/*.png`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give one with LABEL.png or LABEL/*.png in it.")
    classes = defaultdict(list)
    for name in _images(folder):
        label = name.rpartition("/")[0] or name.rpartition(".")[0]
        classes[unicodedata.normalize("NFC", label)].append(folder / name)
    return classes


def query_files(paths: Iterable[str]) -> list[str]:
    """`paths` in order, with each folder replaced by the images under it."""
    files = []
    for path in paths:
        folder = Path(path)
        files += [str(folder / name) for name in _images(folder)] if folder.is_dir() else [path]
    return files


def _images(folder: Path) -> list[str]:
    if images := Files(folder).names()[0]:
        return images
    raise InputError(f"{folder} has no PNG, JPEG, BMP, TIFF or WebP image in it: check the path.")
