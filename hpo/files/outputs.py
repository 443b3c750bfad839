"""What a command may write over: an earlier output of the same kind, and none of its inputs."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hpo.errors import InputError
from hpo.files.atomic import atomic
from hpo.files.disk import nearest_folder

HEAD_BYTES = 2**20
STDOUT = Path("/dev/stdout")  # which may stand for a file that a shell has opened
SHEET_MARK = "hpo check"
SUFFIXES = ".csv .db .gallery .html .json .onnx .png .py .toml .tsv .xlsx .yaml .yml .jpg .pdf"
"""Those that promise a format. A name with any other ending may hold any output."""


@dataclass(frozen=True)
class Kind:
    name: str
    suffix: str
    recognises: Callable[[bytes], object] | None
    """Whether a file that starts so is such an output. A folder has none, and must be empty."""


def _starts(pattern: str) -> Callable[[bytes], object]:
    return re.compile(pattern.encode("latin-1"), re.DOTALL).match


_BOM = "(?:\xef\xbb\xbf)?"  # which a spreadsheet may have dropped
# One that has since been made into a study file is its user's own work.
_STUDY_KEY = r"\[*(space|search|stages)(\]|\.| *= *\{)|command *= *\[|objective[^\n]*\.py:"
_NO_STUDY = rf"(?!.*\n *({_STUDY_KEY}))"
CONFIG = Kind("a config", ".toml", _starts(rf"{_NO_STUDY}# (Exported by hpo|Winner: trial)"))
TRIALS = Kind("a table of trials", ".csv", _starts(f"{_BOM}study,config,rerun,"))
ANSWERS = Kind("a table of answers", ".csv", _starts(f"{_BOM}image,label,status,candidate_1,"))
REPORT = Kind(
    "a report", ".html", _starts("<!doctype html>.{,300}default-src 'none'; img-src data:")
)
SHEET = Kind("a sheet of images", ".png", _starts(f"\x89PNG.{{,60}}{SHEET_MARK}"))
ONNX = Kind("an ONNX graph", ".onnx", _starts("\x08.\x12"))
FOLDER = Kind("a folder", "", None)


def parameters(keys: Collection[str]) -> Kind:
    """JSON has no room for a mark, so a file is known by having none but these keys."""

    def recognises(head: bytes) -> bool:
        try:
            return isinstance(found := json.loads(head), dict) and found.keys() <= set(keys)
        except (ValueError, RecursionError):
            return False

    return Kind("this study's parameters", ".json", recognises)


def check_output(path: Path | None, kind: Kind, others: Iterable[Path | str | None] = ()) -> None:
    """Refuse `path` before any work. `others` are the command's inputs and other outputs."""
    if path is None:
        return
    for other in map(Path, filter(None, others)):
        both_exist = os.access(path, os.F_OK) and os.access(other, os.F_OK)
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise InputError(f"This command also uses {path}: give its output another name.")
    if kind.recognises is None:
        if path.exists() and not (path.is_dir() and path.name and not any(path.iterdir())):
            raise InputError(f"{path} already exists: name a new folder, or delete that one.")
    elif _is_stream(path):
        return
    elif path.suffix.lower() in set(SUFFIXES.split()) - {kind.suffix}:
        raise InputError(f"{path} would hold {kind.name}: end its name in {kind.suffix}.")
    elif path.exists():
        if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
            raise InputError(f"{path} is a folder, or is protected: name another file.")
        with path.open("rb") as file:
            if (head := file.read(HEAD_BYTES)) and not kind.recognises(head):
                raise InputError(
                    f"{path} already exists, and is not {kind.name} as hpo writes it: "
                    "name another file, or delete that one."
                )
    parent = nearest_folder(path.resolve().parent)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write in {parent}: name another place for {path.name}.")


@contextmanager
def output(path: Path, kind: Kind) -> Iterator[Path]:
    """A path to write to, which then replaces `path` or, if that is a pipe, is sent down it."""
    check_output(path, kind)
    if not _is_stream(path):
        with atomic(path) as draft:
            yield draft
        return
    with TemporaryDirectory() as folder:
        yield (draft := Path(folder, f"output{kind.suffix}"))
        with os.fdopen(os.dup(1), "wb") if path == STDOUT else path.open("wb") as target:
            target.write(draft.read_bytes())


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or path == STDOUT
