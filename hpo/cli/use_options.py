"""Options of the commands that read labelled images or use a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpo.errors import InputError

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
Reject = Annotated[
    bool, Option("--reject", help='Answer "unknown" where no class is close enough.')
]
FalseAccepts = Annotated[
    str | None,
    Option(metavar="RATE", help="The share of strangers that may be accepted: 0.01, or 1%."),
]


def parse_rate(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise InputError(f"--false-accepts {text} is not a rate: write it as 0.01, or as 1%.")
    return rate
