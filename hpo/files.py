"""Writing a file or a folder so that a crash leaves either all of it or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from hpo.errors import InputError

DRAFT = ".writing-"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hpo")


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[Path]:
    """A path to write to, which becomes `path` if the block ends without an error.

    Without `sync`, it survives a kill but perhaps not a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), TemporaryDirectory(dir=path.parent, prefix=DRAFT) as folder:
        draft = Path(folder, path.name)
        yield draft
        files = filter(Path.is_file, draft.rglob("*")) if draft.is_dir() else [draft]
        for file in files if sync else ():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        draft.replace(path)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write names no file, or only the draft."""
    try:
        yield
    except OSError as error:
        if error.errno and DRAFT in str(error.filename or DRAFT):
            error.filename = str(path)
        raise


def refuse_occupied(folder: Path, flag: str) -> None:
    """Before the work, not after it: a model is never written over anything."""
    if folder.exists() and not (folder.is_dir() and folder.name and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists: give {flag} a new folder, or delete that one.")
    parent = next(each for each in folder.absolute().parents if each.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write in {parent}: give {flag} another folder.")
