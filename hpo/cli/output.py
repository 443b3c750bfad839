"""Results go to standard output and everything else to standard error, always as plain text."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hpo.files.json import json_text

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    errors.print(printable(message))


def next_step(*commands: str) -> None:
    say("Next: " + "\n  or: ".join(commands))


def describe_images(images: Path | None, settings: Mapping[str, Any]) -> None:
    """`settings` are a config's values, or a study's."""
    if images:
        from hpo.api.models import on_free_cores
        from hpo.learners.siamese.configs import default_config
        from oneshot.data.images.summary import summary

        say(f"Reading {images} ...")
        with on_free_cores():
            say("\n".join(summary(images, default_config(settings)).lines()))


def print_json(document: object) -> None:
    print(json_text(document))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def printable(text: str) -> str:
    """A file's name may hold a terminal's control codes, or bytes that are no text at all."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
