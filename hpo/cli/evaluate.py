"""`hpo evaluate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table, say


def evaluate(
    model: options.Model,
    images: options.Images = None,
    report: Annotated[
        Path | None,
        Option(help="Write accuracy by group and the worst mistakes to this HTML file."),
    ] = None,
    as_json: options.Json = False,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    """Score a model on classes that it has never seen, with 95% intervals."""
    from hpo.api.models import evaluation

    found = evaluation(model, images, report, device, data, say)
    if as_json:
        print_json(found.document())
        return
    rows = [
        (test, f"{s.accuracy:.2%}", f"{s.ci95[0]:.2%} to {s.ci95[1]:.2%}", found.meanings[test])
        for test, s in found.scores.items()
    ]
    print_table(("Test", "Accuracy", "95% interval", ""), rows)
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")
