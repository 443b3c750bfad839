"""The pictures that a caller gives as a support or as queries, one at a time."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from oneshot.data.images.files import Skipped, is_archive
from oneshot.data.images.labels.label_file import SUFFIXES as LABEL_FILES
from oneshot.data.images.labels.listing import Listing, entry, skipped_lines
from oneshot.data.images.pictures import Encoded, Picture
from oneshot.data.images.reading import contents, list_images, list_queries
from oneshot.errors import InputError

Pictures = Picture | Iterable[Picture]
Labelled = str | os.PathLike[str] | Mapping[str, Pictures]


class Example(NamedTuple):
    label: str
    name: str
    picture: Picture
    optional: bool = False
    """It was found in a folder, so if it cannot be read it is skipped and named."""


class Enrolled(NamedTuple):
    """A support's examples, label after label."""

    counts: dict[str, int]
    rows: NDArray[np.float32]
    """Their descriptions."""
    names: list[str]
    ids: Sequence[int] = ()
    lesson: bytes | None = None
    revision: int | None = None
    """Of a gallery that can keep a lesson."""


@dataclass
class Reader:
    """It keeps what there is to say about the files that it has read."""

    labels: str = "auto"
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """The warnings and the skipped files since it was last asked, as lines."""
        notes = [*self.warnings, *skipped_lines(self.skipped)]
        self.warnings.clear()
        self.skipped.clear()
        return notes

    def tell(self, say: Callable[[str], object]) -> None:
        for note in self.notes():
            say(note)

    def support(self, source: Labelled) -> Iterator[Example]:
        """The examples of a mapping from label to pictures, a labelled set, or one `LABEL.png`."""
        if isinstance(source, Mapping):
            classes = {label: listed(pictures) for label, pictures in source.items()}
            if not classes or not all(classes.values()):
                raise InputError("The support has no class, or one with no picture: give each one.")
            return (Example(k, name_of(p), p) for k, pictures in classes.items() for p in pictures)
        path = Path(source)
        if path.is_file() and not (is_archive(path) or path.suffix.lower() in LABEL_FILES):
            return iter([Example(entry("", "", path.stem, "").label, str(path), path)])
        return self._read(list_images(path, self.labels, support=True), path)

    def supports(self, paths: Sequence[str]) -> Iterator[Example]:
        """Several at once, as a shell expands `FOLDER/*`."""
        folders = [path for path in map(Path, paths) if path.is_dir()]
        flat = [path for path in folders if not any(each.is_dir() for each in path.iterdir())]
        if flat and folders[1:] and self.labels == "auto":
            raise InputError(
                f"{flat[0]} could be one class, or hold a class in each file: give the folder that "
                "holds the classes' folders, or give the files themselves."
            )
        return itertools.chain(*map(self.support, paths))

    def queries(self, paths: Iterable[str], label: str = "") -> Iterator[Example]:
        """The queries in order, with each folder or archive replaced by the images in it."""
        for given in paths:
            if is_set(path := Path(given)):
                found = self._read(list_queries(path), path)
                yield from (each._replace(label=label) for each in found)
            else:
                yield Example(label, given, given)

    def _read(self, listing: Listing, path: Path) -> Iterator[Example]:
        root, unread = path if is_set(path) else path.parent, list(listing.skipped)
        self.warnings += listing.warnings
        for each, file in contents(listing, listing.entries, unread):
            name = str(root / each.name)
            yield Example(each.label, name, Encoded(name, file.contents), optional=True)
        self.skipped += [replace(each, path=str(root / each.path)) for each in unread]


def is_set(path: Path) -> bool:
    return os.path.isdir(path) or (os.path.isfile(path) and is_archive(path))  # noqa: PTH112, PTH113


def listed(pictures: Pictures) -> list[Picture]:
    one = isinstance(pictures, str | os.PathLike | PIL.Image.Image | np.ndarray | Encoded)
    return [pictures] if one else list(pictures)  # type: ignore[list-item, arg-type]


def unlabelled(pictures: Pictures) -> list[Example]:
    return [Example("", name_of(each), each) for each in listed(pictures)]


def name_of(picture: Picture) -> str:
    if isinstance(picture, str | os.PathLike):
        return os.fspath(picture)
    return picture.name if isinstance(picture, Encoded) else ""
