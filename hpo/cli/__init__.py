"""The command line: the only code that reads the environment or prints.

Commands import what they need when they run, so that `--help` and `status` never load torch.
"""

import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated

import typer
from rich.file_proxy import FileProxy

from hpo.cli import (
    check,
    classify,
    doctor,
    evaluate,
    gallery,
    launch,
    manage,
    paper,
    results,
    steer,
    train,
    use,
)
from hpo.cli.output import errors, say
from hpo.errors import InputError, StudyError

LOGGERS = "hpo", "oneshot"

app = typer.Typer(
    help="Search, train and use Siamese networks for one-shot image recognition, or tune "
    "your own code.\n\n"
    "For a first look, with no data needed: hpo launch demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, and one may be a password
)

PANELS: dict[str, list[Callable[..., None]]] = {
    "Search": [
        check.check,
        launch.launch,
        launch.worker,
        results.status,
        results.dashboard,
        results.export,
        results.report,
    ],
    "Models": [train.train, evaluate.evaluate, classify.classify, use.compare, use.onnx],
    "Studies": [
        manage.studies,
        steer.enqueue,
        steer.change_range,
        manage.stop,
        manage.copy,
        manage.delete,
    ],
    "This machine and the paper": [doctor.doctor, paper.reproduce],
}


def _expanding(command: Callable[..., None]) -> Callable[..., None]:
    """A shell leaves the ~ in --runs=~/runs, or in a variable's value."""

    @wraps(command)
    def run(**given: object) -> None:
        command(**{k: v.expanduser() if isinstance(v, Path) else v for k, v in given.items()})

    return run


for panel, commands in PANELS.items():
    for command in commands:
        name = "range" if command is steer.change_range else None
        app.command(name, rich_help_panel=panel)(_expanding(command))
for each in gallery.app.registered_commands:
    each.callback = each.callback and _expanding(each.callback)
app.add_typer(gallery.app, name="gallery", rich_help_panel="Models")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hpo {version('hpo')}")
        raise typer.Exit


VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")


@app.callback()
def _before_any_command(_: Annotated[bool, VERSION] = False) -> None:
    gc.set_threshold(50_000)  # torch's import makes many objects that live to the end


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be in a script that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    with reporting_errors():
        app(prog_name="hpo")


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Show the libraries' warnings, and turn what a user can put right into a sentence."""
    handler = logging.StreamHandler(FileProxy(errors, sys.stderr))  # above any progress bar
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    for name in LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    except (InputError, StudyError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno is None:
            raise
        path = error.filename2 or error.filename or "a file"
        say(
            f"Error: cannot use {path} ({os.strerror(error.errno)}): free it, or name another path."
        )
        sys.exit(1)
    finally:
        for name in LOGGERS:
            logging.getLogger(name).removeHandler(handler)
