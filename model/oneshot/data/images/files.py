"""The image files under a folder or in a zip, without the clutter that systems leave there."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oneshot.data.images.limits import MAX_IMAGES, MAX_UNPACKED_BYTES
from oneshot.data.images.pictures import SUFFIXES, UnreadableError, check_size, read_file
from oneshot.errors import InputError

CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


@dataclass(frozen=True)
class Files:
    """Names are relative to `root`, which is a folder or a zip, and use forward slashes."""

    root: Path

    def names(self) -> tuple[list[str], list[str]]:
        """The images and the other files, each sorted."""
        images: list[str] = []
        others: list[str] = []
        for name in self._walk() if self.root.is_dir() else self._members():
            if not any(map(_is_clutter, name.split("/"))):
                (images if name.lower().endswith(SUFFIXES) else others).append(name)
            check_count(len(images), self.root)
        return sorted(images), sorted(others)

    def stamp(self, names: Iterable[str]) -> list[object]:
        """A value that changes when one of the named files does."""
        paths = (self.root / name for name in names) if self.root.is_dir() else [self.root]
        return [str(self.root.resolve()), [_version(path) for path in paths]]

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes]]:
        if self.root.is_dir():
            yield lambda name: read_file(self.root / name)
            return
        with self._zip() as archive:
            members = {info.filename.replace("\\", "/"): info for info in archive.infolist()}

            def read(name: str) -> bytes:
                check_size(members[name].file_size, name)
                try:
                    return archive.read(members[name])
                except (zipfile.BadZipFile, zlib.error, EOFError):
                    raise UnreadableError(f"{name} is damaged in {self.root}.") from None
                except RuntimeError:
                    raise InputError(
                        f"{self.root} is encrypted or compressed in an unusual way: "
                        "unzip it and give the folder."
                    ) from None

            yield read

    def _walk(self) -> Iterator[str]:
        def refuse(error: OSError) -> None:
            raise InputError(f"Cannot read {error.filename} ({error.strerror}): allow it.")

        visited = set()
        for folder, inside, files in os.walk(self.root, onerror=refuse, followlinks=True):
            real = os.path.realpath(folder)
            wanted = real not in visited  # links may lead in a circle
            visited.add(real)
            inside[:] = sorted(name for name in inside if wanted and not _is_clutter(name))
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(self.root).parts)
            yield from (prefix + name for name in files if wanted)

    def _members(self) -> list[str]:
        with self._zip() as archive:
            members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{self.root} unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**9} GB: "
                "use fewer or smaller images."
            )
        names = (member.filename.replace("\\", "/") for member in members)
        return [name for name in names if not name.endswith("/")]

    def _zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.root, metadata_encoding="utf-8")
        except zipfile.BadZipFile:
            raise InputError(f"{self.root} is cut short or not a zip: make it again.") from None
        except UnicodeDecodeError:
            raise InputError(
                f"The names in {self.root} are not UTF-8: unzip it and give the folder."
            ) from None


def check_count(images: int, source: Path) -> None:
    if images > MAX_IMAGES:
        raise InputError(f"{source} is over the limit of {MAX_IMAGES:,} images in a set: thin it.")


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _version(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
