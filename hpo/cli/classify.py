"""`hpo classify`."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table, say
from hpo.errors import InputError
from hpo.files.outputs import ANSWERS, check_output
from hpo.study.units import read_rate

if TYPE_CHECKING:
    from oneshot.data.images.files import Skipped
    from oneshot.inference.classifier import Answer
    from oneshot.inference.examples import Reader

Answers = Iterable[tuple[str, "Answer"]]


def classify(
    model: options.Model,
    images: Annotated[
        list[str],
        Argument(
            help="The queries: images, folders or archives; or - for a path on each line of input."
        ),
    ],
    support: Annotated[Path, Option(help=options.SUPPORT)],
    top: Annotated[int, Option(min=1, help="Candidates to give for each query.")] = 3,
    reject: options.Reject = False,
    false_accepts: options.FalseAccepts = None,
    csv: Annotated[Path | None, Option(help="Write the answers to this spreadsheet.")] = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Name each image's class, from one or a few examples of each."""
    rate, streams = read_rate(false_accepts), "-" in images
    if streams and (csv or len(images) > 1):
        raise InputError(
            "- answers each line of input with a line of JSON: give it no --csv or image."
        )
    check_output(csv, ANSWERS, [support, *images])
    if missing := [each for each in images if not (streams or os.path.lexists(each))]:
        raise InputError(f"Cannot read {missing[0]} (there is no such file): check the path.")

    from oneshot.inference.classifier import Classifier
    from oneshot.inference.examples import Reader

    reader = Reader(labels or "auto")
    classifier = Classifier.of(options.load(model, device), support, reader)
    reader.tell(say)
    threshold = classifier.threshold(reject, rate)

    def answer(paths: Sequence[str]) -> Answers:
        found = classifier.answers(reader.queries(paths), reader.skipped, top, threshold)
        return ((each.name, given) for each, given in found)

    if streams:
        return _stream(answer, reader)
    answers, skipped = list(answer(images)), list(reader.skipped)
    if not answers:
        raise InputError(f"No query could be read. {' '.join(reader.notes())}")
    reader.tell(say)
    if csv:
        _write_csv(csv, answers, skipped, min(top, len(classifier.labels)))
        unknown = sum(each.label is None for _, each in answers)
        say(f"Wrote {csv}: {len(answers):,} answers, {unknown:,} of them unknown.")
    if as_json:
        print_json([{"image": image, **asdict(each)} for image, each in answers])
    elif not csv:
        print_table(("Image", "Label", "Probability", "Other candidates"), _rows(answers))
        words = shlex.quote(str(model)), shlex.quote(str(support))
        next_step("hpo evaluate {} --support {} --images LABELLED".format(*words))


def _stream(answer: Callable[[Sequence[str]], Answers], reader: "Reader") -> None:
    """Answer each line of input. A file that cannot be read gets a line too."""
    for line in sys.stdin.buffer:
        if path := os.fsdecode(line.rstrip(b"\r\n")):
            try:
                for image, each in answer([path]):
                    print(json.dumps({"image": image, **asdict(each)}), flush=True)
            except InputError as error:
                print(json.dumps({"image": path, "error": str(error)}), flush=True)
            reader.tell(say)


def _rows(answers: Answers) -> Iterator[Sequence[object]]:
    for image, answer in answers:
        known = answer.label is not None
        others = ", ".join(f"{c.label} {c.probability:.1%}" for c in answer.candidates[known:])
        verdict = (answer.label, f"{answer.probability:.1%}") if known else ("(unknown)", "")
        yield image, *verdict, others if answer.candidates else "none: it is blank"


def _write_csv(path: Path, answers: Answers, skipped: Sequence["Skipped"], top: int) -> None:
    from hpo.files.csv import write_csv

    rows: list[list[object]] = []
    for image, answer in answers:
        known = answer.label is not None
        status = "known" if known else "unknown" if answer.candidates else "blank"
        ranked = [cell for c in answer.candidates for cell in (c.label, round(c.probability, 6))]
        rows.append([image, answer.label if known else "unknown", status, *ranked])
    rows += [[each.path, "", f"skipped, {each.why}"] for each in skipped]
    ranks = [f"{name}_{n}" for n in range(1, top + 1) for name in ("candidate", "probability")]
    header = ["image", "label", "status", *ranks]
    write_csv(path, ANSWERS, header, (row + [""] * (len(header) - len(row)) for row in rows))
