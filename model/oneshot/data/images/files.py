"""The files under a folder or in an archive, without the clutter that systems leave there."""

import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from lzma import LZMAError
from pathlib import Path

from filelock import FileLock

from hpo.files.atomic import atomic
from hpo.files.disk import cache_folder
from oneshot.data.images.limits import MAX_IMAGES, MAX_UNPACKED_BYTES
from oneshot.data.images.pictures import SUFFIXES, UnreadableError, check_size, read_file
from oneshot.data.images.text import decoded
from oneshot.errors import InputError

CLUTTER = ("__macosx", ".ds_store", "thumbs.db", "desktop.ini", "@eadir")
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
UTF8_NAME = 0x800  # a zip's flag


class Reason(StrEnum):
    """Why a file is left out, in the words that follow "Skipped,"."""

    HIDDEN = "hidden, as its name starts with a dot"
    NO_IMAGE = "not an image, by its suffix"
    UNREADABLE = "unreadable"
    BLANK = "blank"
    DUPLICATE = "a duplicate"
    NO_PART = "in no folder of a part"
    NO_CLASS = "in no class's folder"
    DOUBTFUL_CLASS = "in a folder that is a class only with --labels folders"
    NOT_IN_NAME = "no label in its name"
    NOT_LISTED = "in no label file"
    NO_LABEL = "with no label"
    MISSING = "missing, or one of several of that name"
    MET = "as it trained or chose the model"
    IN_SUPPORT = "as it is in the support"


@dataclass(frozen=True, slots=True, order=True)
class Skipped:
    path: str
    reason: Reason
    detail: str = ""

    @property
    def why(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else str(self.reason)


@dataclass(frozen=True)
class Files:
    """Names are relative to `root`, which is a folder or a zip, and use forward slashes."""

    root: Path
    archive: bool = False
    """The user gave a zip or a tar."""

    @classmethod
    def of(cls, path: Path) -> "Files":
        """The files at `path`. A tar, which is read only in order, is unpacked in the cache."""
        is_tar = path.is_file() and path.name.lower().endswith(TARS)
        return cls(_unpacked(path) if is_tar else path, path.is_file())

    def names(self, suffixes: tuple[str, ...] = SUFFIXES) -> tuple[list[str], list[Skipped]]:
        """The images and the other files, each sorted. A hidden folder is named once."""
        images: list[str] = []
        others: set[Skipped] = set()
        for name in self._walk() if self.root.is_dir() else self._members():
            parts = name.split("/")
            if any(part.lower() in CLUTTER or part.startswith("._") for part in parts):
                continue
            if hidden := [n for n, part in enumerate(parts, 1) if _is_hidden(part)]:
                others.add(Skipped("/".join(parts[: hidden[0]]), Reason.HIDDEN))
            elif name.lower().endswith(suffixes):
                images.append(name)
            else:
                others.add(Skipped(name, Reason.NO_IMAGE))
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
            members = {_member_name(info): info for info in archive.infolist()}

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
            files += filter(_is_hidden, inside)
            inside[:] = sorted(name for name in inside if wanted and not _is_hidden(name))
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(self.root).parts)
            yield from (prefix + name for name in files if wanted)

    def _members(self) -> list[str]:
        with self._zip() as archive:
            members = archive.infolist()
        _check_unpacked(sum(member.file_size for member in members), self.root)
        return [name for name in map(_member_name, members) if not name.endswith("/")]

    def _zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.root)
        except (zipfile.BadZipFile, UnicodeDecodeError):
            raise InputError(f"{self.root} is cut short or not a zip: make it again.") from None


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".zip", *TARS))


def check_count(images: int, source: Path) -> None:
    if images > MAX_IMAGES:
        raise InputError(f"{source} is over the limit of {MAX_IMAGES:,} images in a set: thin it.")


def _check_unpacked(size: int, archive: Path) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{archive} unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**9} GB: "
            "use fewer or smaller images."
        )


def _unpacked(path: Path) -> Path:
    key = hashlib.sha256(ascii((str(path.resolve()), _version(path))).encode()).hexdigest()[:24]
    folder, size = cache_folder() / "unpacked" / key, 0
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return folder
        try:
            with atomic(folder, sync=False) as draft, tarfile.open(path) as archive:
                draft.mkdir()
                for member in archive:
                    _check_unpacked(size := size + member.size, path)
                    archive.extract(member, draft, filter="data")
        except (tarfile.TarError, EOFError, zlib.error, LZMAError) as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise InputError(f"{path} cannot be unpacked ({cause}): make it again.") from None
    return folder


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not (name.isascii() or member.flag_bits & UTF8_NAME):  # macOS writes UTF-8 with no flag
        name = decoded(name.encode("cp437"), "cp437")[0]
    return name.replace("\\", "/").removeprefix("./")


def _is_hidden(name: str) -> bool:
    return name.startswith(".")


def _version(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
