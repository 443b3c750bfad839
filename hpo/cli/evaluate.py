"""`hpo evaluate`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table, say
from oneshot.errors import InputError, MissingDataError

if TYPE_CHECKING:
    from oneshot.evaluation import Exam
    from oneshot.intervals import Score
    from oneshot.model import Model

MEANINGS = {
    "lake_400": "Lake's 400 20-way tasks; the paper has 92.0%",
    "wide": "every 20-way task within the test alphabets",
    "one_shot": "{ways}-way tasks on new classes; chance is {chance:.0%}",
    "nearest_neighbour": "the same tasks, by nearest neighbour on pixels",
    "verification": "balanced same/different pairs",
    "known_accepted": "with --reject: queries of a class in the support",
    "unknown_rejected": "with --reject: queries of any other class",
    "mnist": "10-way with no fine-tuning; the paper has 70.3%",
}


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
    from oneshot.devices import find_device
    from oneshot.model import load_model
    from oneshot.tasks import WAYS

    loaded = load_model(model, find_device(device))
    exam, scores = _on_images(loaded, images) if images else _on_its_data(loaded, data)
    ways = min(WAYS, *map(len, exam.part.groups.values()))
    meanings = {test: MEANINGS[test].format(ways=ways, chance=1 / ways) for test in scores}
    if report:
        from hpo.reports.model import write_model_report

        write_model_report(report, model.resolve().name, exam, scores, meanings)
        say(f"Wrote {report}.")
    if as_json:
        print_json({test: asdict(score) for test, score in scores.items()})
        return
    rows = [
        (test, f"{s.accuracy:.2%}", f"{s.ci95[0]:.2%} to {s.ci95[1]:.2%}", meanings[test])
        for test, s in scores.items()
    ]
    print_table(("Test", "Accuracy", "95% interval", ""), rows)
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")


def _on_its_data(model: "Model", data: Path | None) -> tuple["Exam", dict[str, "Score"]]:
    from oneshot import evaluation
    from oneshot.data import held_out

    source = model.config.data.source
    if source == "images":
        raise InputError("This model was trained on your own images: give --images PATH.")
    exam = evaluation.Exam(model.scorer, held_out.alphabets(model.config, data))
    scores = evaluation.alphabet_tests(model, exam)
    if source == "omniglot":
        scores = {"lake_400": evaluation.lake_400(model, data)} | scores
        try:
            scores["mnist"] = evaluation.mnist(model, data)
        except MissingDataError as error:
            say(f"mnist was not scored. {error}")
    return exam, scores


def _on_images(model: "Model", images: Path) -> tuple["Exam", dict[str, "Score"]]:
    from oneshot.data.held_out import unseen_classes
    from oneshot.evaluation import Exam
    from oneshot.images.survey import some
    from oneshot.neighbour import Neighbour

    part, collection = unseen_classes(images, model.config.image, model.split)
    classes = sum(map(len, part.groups.values()))
    say(f"Testing on {classes:,} classes that are not in the model's train or validation part.")
    if collection.unreadable:
        say(f"Skipped, unreadable: {some(collection.unreadable)}")
    if collection.copies:
        say(f"Skipped, duplicates: {some([copy for copy, _ in collection.copies])}")
    exam = Exam(model.scorer, part)
    scores = {
        "one_shot": exam.one_shot(),
        "nearest_neighbour": Exam(Neighbour(), part).one_shot(),
        "verification": exam.verification(model.calibration),
    }
    return exam, scores | exam.rejection(model.calibration)
