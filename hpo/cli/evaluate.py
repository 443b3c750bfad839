"""`hpo evaluate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table, say
from hpo.study.units import read_rate

SHOWN = 5


def evaluate(
    model: options.Model,
    images: options.Images = None,
    support: Annotated[
        Path | None,
        Option(help=f"Score --images as queries against this. {options.SUPPORT}"),
    ] = None,
    pairs: Annotated[
        Path | None, Option(help="Score this CSV file of IMAGE,IMAGE,same or different.")
    ] = None,
    false_accepts: options.FalseAccepts = None,
    threshold: options.Threshold = None,
    strangers: options.Strangers = None,
    labels: options.Labels = None,
    report: Annotated[
        Path | None,
        Option(help="Write the scores, the confusions and the worst mistakes to this HTML file."),
    ] = None,
    as_json: options.Json = False,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    """Score a model on what it has never seen, with 95% intervals."""
    from hpo.api.models import Test

    test = Test(
        images, support, pairs, labels, read_rate(false_accepts), data, threshold, strangers
    )
    found = test.run(model, device, report, say)
    if as_json:
        print_json(found.document())
        return
    rows = [
        (test, f"{s.accuracy:.2%}", f"{s.ci95[0]:.2%} to {s.ci95[1]:.2%}", found.tasks[test])
        for test, s in found.scores.items()
    ]
    print_table(("Test", "Accuracy", "95% interval", "Task"), rows)
    print("\n".join(filter(None, [found.thresholds(), found.verdict])))
    if support:
        sections = found.sections()
        print()
        hardest = [(label, f"{accuracy:.0%}") for label, accuracy in sections["classes"]]
        print_table(("Hardest class", "Accuracy"), hardest[:SHOWN])
        if confusions := [(c.label, c.taken_for, f"{c.share:.0%}") for c in sections["confusions"]]:
            print()
            print_table(("Class", "Taken for", "Share of its images"), confusions[:SHOWN])
    given = shlex.quote(str(support)) if support else "FOLDER"
    next_step(f"hpo classify {shlex.quote(str(model))} --support {given} IMAGE")
