"""Writing a file or a folder so that a crash leaves either all of it or none."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

DRAFT = ".writing-"


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[Path]:
    """A path to write to, which becomes `path` if the block ends without an error.

    Without `sync`, it survives a kill but perhaps not a power cut. A link stays a link, and what is
    replaced keeps its permissions.
    """
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), TemporaryDirectory(dir=path.parent, prefix=DRAFT) as folder:
        draft = Path(folder, path.name)
        yield draft
        files = filter(Path.is_file, draft.rglob("*")) if draft.is_dir() else [draft]
        for file in files if sync else ():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put `path` in the error of a failed write, which names no file or only the draft."""
    try:
        yield
    except OSError as error:
        if error.errno and DRAFT in str(error.filename or DRAFT):
            error.filename = str(path)
        raise
