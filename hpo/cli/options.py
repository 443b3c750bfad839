"""Options that several commands share."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hpo.errors import InputError

if TYPE_CHECKING:
    from hpo.storage.database import Database
    from hpo.storage.study_storage import StudyStorage

RUNS = Path("hpo-runs")
LONGEST_SECONDS = 100 * 365 * 86400

Storage = Annotated[
    str | None,
    Option(
        envvar="HPO_STORAGE",
        metavar="URL",
        help="postgresql://USER@HOST/DATABASE or sqlite:///FILE. Default: SQLite under --runs.",
    ),
]
Name = Annotated[str | None, Option(help="The study's name in the database.")]
Runs = Annotated[Path, Option(envvar="HPO_RUNS", help="The folder for checkpoints and logs.")]
Data = Annotated[
    Path | None,
    Option(
        envvar="HPO_DATA",
        help="The folder that holds omniglot/ and mnist/. Default: your cache, filled by download.",
    ),
]
Images = Annotated[
    Path | None, Option(help="Your own images: a folder, a zip, a tar or a CSV file.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the file; may be repeated."),
]
Workers = Annotated[
    int | None,
    Option(min=1, help="Default: one for each core, as far as the memory or the GPUs have room."),
]
Threads = Annotated[
    int | None,
    Option(
        min=1,
        help="CPU threads for each worker. Default: OMP_NUM_THREADS, or its share of free cores.",
    ),
]
Devices = Annotated[
    list[str] | None,
    Option("--device", help="cpu, cuda or cuda:N; may be repeated. Default: every GPU, else cpu."),
]
Device = Annotated[str | None, Option(help="cpu or cuda:N. Default: the first GPU, else cpu.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]


def parse_duration(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    parts = re.findall(r"(\d+(?:\.\d+)?)\s*(s|m|h|d|$)", text)
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
    if "".join(number + unit for number, unit in parts) != text.replace(" ", "") or not parts:
        raise InputError(f"{flag} {text} is not a length of time: write it as 90s, 30m or 1h30m.")
    if (seconds := sum(float(number) * units[unit] for number, unit in parts)) > LONGEST_SECONDS:
        raise InputError(f"{flag} {text} is over a hundred years: leave it out for no limit.")
    return seconds


def connect(storage: str | None, runs: Path) -> "Database":
    from hpo.storage.database import connect

    return connect(storage, runs)


def find_study(storage: str | None, runs: Path, name: str | None) -> "StudyStorage":
    from hpo.storage.registry import open_study

    return open_study(connect(storage, runs), name, newest=not storage)


def place_flags(database: "Database", storage: str | None, runs: Path, name: str | None) -> str:
    """The flags that take a suggested command to the same study. They never hold the password."""
    flags = ["--name", name] if name else []
    if storage and storage != os.environ.get("HPO_STORAGE"):
        flags += ["--storage", str(database.url)]
    if runs != Path(os.environ.get("HPO_RUNS") or RUNS):
        flags += ["--runs", str(runs)]
    return f" {shlex.join(flags)}" if flags else ""


def _path_flag(flag: str, path: Path | None, variable: str = "") -> str:
    implied = path is None or str(path) == os.environ.get(variable)
    return "" if implied else f" {flag} {shlex.quote(str(path))}"


def data_flags(settings: Mapping[str, Any], data: Path | None, images: Path | None) -> str:
    if settings.get("data.source") == "images":
        return _path_flag("--images", images or Path("PATH"))
    return _path_flag("--data", data, "HPO_DATA")


def code_hint(study: "StudyStorage") -> str:
    return {"objective": " FILE.py:FUNCTION", "command": " STUDY.toml"}.get(study.spec.learner, "")
