"""`hpo classify`."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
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
    threshold: options.Threshold = None,
    strangers: options.Strangers = None,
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
    check_output(csv, ANSWERS, [support, strangers, *images])
    if missing := [each for each in images if not (streams or os.path.lexists(each))]:
        raise InputError(f"Cannot read {missing[0]} (there is no such file): check the path.")

    from oneshot.inference.classifier import Classifier, Rule
    from oneshot.inference.examples import Reader

    reader, rule = Reader(labels or "auto"), Rule(reject, rate, threshold, strangers)
    loaded = options.load(model, device)

    @lru_cache(1)
    def ready(_: object) -> tuple[Classifier, float | None]:
        classifier = Classifier.of(loaded, support, reader)
        reader.tell(say)
        return classifier, classifier.threshold(rule, reader)

    def answer(paths: Sequence[str]) -> Answers:
        classifier, least = ready(_version(support))
        found = classifier.answers(reader.queries(paths), reader.skipped, top, least)
        return ((each.name, given) for each, given in found)

    if streams:
        ready(_version(support))
        return _stream(answer, reader)
    answers, skipped = list(answer(images)), list(reader.skipped)
    if not answers:
        raise InputError(f"No query could be read. {' '.join(reader.notes())}")
    reader.tell(say)
    if csv:
        _write_csv(csv, answers, skipped, max(len(each.candidates) for _, each in answers))
        unknown = sum(each.label is None for _, each in answers)
        say(f"Wrote {csv}: {len(answers):,} answers, {unknown:,} of them unknown.")
    if as_json:
        print_json([{"image": image, **asdict(each)} for image, each in answers])
    elif not csv:
        print_table(
            ("Image", "Label", "Probability", "Score", "Nearest", "Other candidates"),
            _rows(answers),
        )
        if (least := answers[0][1].threshold) is not None:
            say(f"The threshold is {least:.4g}.")
        if any(each.probability is None for _, each in answers):
            say(
                "Probabilities need a support with two or more different images of several classes."
            )
        words = shlex.quote(str(model)), shlex.quote(str(support))
        next_step("hpo evaluate {} --support {} --images LABELLED".format(*words))


def _version(support: Path) -> object:
    """What changes when a gallery does."""
    found = support.stat() if support.is_file() else None
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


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
        others = ", ".join(
            f"{c.label} {_percent(c.probability)}".strip() for c in answer.candidates[known:]
        )
        verdict = (answer.label, _percent(answer.probability)) if known else ("(unknown)", "")
        reason = "" if answer.score is None else f"{answer.score:.4g}", answer.nearest or ""
        yield image, *verdict, *reason, others if answer.candidates else "none: it is blank"


def _percent(probability: float | None) -> str:
    return "" if probability is None else f"{probability:.1%}"


def _write_csv(path: Path, answers: Answers, skipped: Sequence["Skipped"], top: int) -> None:
    from hpo.files.csv import write_csv

    rows: list[list[object]] = []
    for image, answer in answers:
        known = answer.label is not None
        status = "known" if known else "unknown" if answer.candidates else "blank"
        status = "unchecked" if known and answer.threshold is None else status
        pairs = ((c.label, c.probability and round(c.probability, 6)) for c in answer.candidates)
        ranked = [cell for pair in pairs for cell in pair]
        ranked += [""] * (2 * top - len(ranked))
        reason = answer.score, answer.threshold, answer.nearest
        rows.append([image, answer.label if known else "unknown", status, *ranked, *reason])
    rows += [[each.path, "", f"skipped, {each.why}"] for each in skipped]
    ranks = [f"{name}_{n}" for n in range(1, top + 1) for name in ("candidate", "probability")]
    header = ["image", "label", "status", *ranks, "score", "threshold", "nearest"]
    write_csv(path, ANSWERS, header, (row + [""] * (len(header) - len(row)) for row in rows))
