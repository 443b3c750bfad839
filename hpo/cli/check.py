"""`hpo check`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, printable, say
from hpo.files.outputs import SHEET, check_output


def check(
    path: Annotated[Path, Argument(help="What you would give to --images.")],
    labels: options.Labels = None,
    sheet: Annotated[
        Path | None, Option(help="Draw each class's images, as a network sees them, in this PNG.")
    ] = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Show what would be read, skipped and split. It trains nothing."""
    check_output(sheet, SHEET, [path])
    from hpo.api.models import on_free_cores
    from hpo.learners.siamese.study_file import load_config
    from hpo.study.overrides import parse_overrides
    from oneshot.data.images.sheet import write_sheet
    from oneshot.data.images.summary import summary

    overrides = parse_overrides(settings or []) | ({"data.labels": labels} if labels else {})
    with on_free_cores():
        found = summary(path, load_config("images", overrides, path))
    if as_json:
        print_json(found.document())
    else:
        print(printable("\n".join(found.lines())))
    if sheet:
        say(f"Wrote {sheet}, with {write_sheet(found.samples, sheet)} of the classes.")
    flags = ["--images", str(path), *(["--labels", labels] if labels else [])]
    flags += [word for each in settings or [] for word in ("--set", each)]
    next_step(f"hpo launch {shlex.join(flags)}")
