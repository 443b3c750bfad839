"""Options that several commands share, and what reads them."""

import gc
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hpo.errors import InputError

if TYPE_CHECKING:
    from oneshot.inference.model import Model as Loaded

RUNS = Path("hpo-runs")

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
Arguments = Annotated[
    list[str] | None,
    Argument(metavar="[-- ARGUMENTS]", help="For your own script or command.", show_default=False),
]
Device = Annotated[str | None, Option(help="cpu or cuda:N. Default: the emptiest GPU, else cpu.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]

MODEL = "A folder that `hpo train` or `hpo export --model` wrote, or `pretrained`."
SUPPORT = "A gallery, or labelled images such as a folder of LABEL.png or LABEL/*.png."

Model = Annotated[Path, Argument(help=MODEL)]
Labels = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="Where the images' labels are: auto (the default), folders, last-folder, names, "
        "regex:PATTERN or columns:IMAGE,LABEL.",
    ),
]
Reject = Annotated[bool, Option("--reject", help='Answer "unknown", at about 10% false accepts.')]
FalseAccepts = Annotated[
    str | None,
    Option(metavar="RATE", help="The share of strangers that may be accepted: 0.01, or 1%."),
]
Threshold = Annotated[
    float | None, Option(metavar="SCORE", help="The least score to accept, in place of a rate.")
]
Strangers = Annotated[
    Path | None,
    Option(help="Images of other classes, to measure the rate on: one file or folder for each."),
]


def script_arguments(given: list[str] | None) -> list[str]:
    if given and sys.argv[-len(given) - 1 : -len(given)] != ["--"]:
        raise InputError(f"{given[0]} is not expected: put your script's own arguments after --.")
    return given or []


def load(model: Path, device: str | None) -> "Loaded":
    """The model, with torch kept to the free cores from now on."""
    import torch

    from hpo.runtime.machine.threads import threads_here
    from oneshot.inference.formats import load_model
    from oneshot.nn.devices import find_device

    gc.freeze()  # or the exit would spend a third of a second going through torch's objects
    torch.set_num_threads(threads_here())
    return load_model(model, find_device(device))


def _path_flag(flag: str, path: Path | None, variable: str = "") -> str:
    implied = path is None or str(path) == os.environ.get(variable)
    return "" if implied else f" {flag} {shlex.quote(str(path))}"


def data_flags(settings: Mapping[str, Any], data: Path | None, images: Path | None) -> str:
    if settings.get("data.source") == "images":
        return _path_flag("--images", images or Path("PATH"))
    return _path_flag("--data", data, "HPO_DATA")
