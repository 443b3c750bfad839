"""Which tests a model takes, and what its report shows."""

import io
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import PIL.Image
from torch import Tensor

from oneshot.config.schema import WAYS
from oneshot.data.images.summary import some
from oneshot.errors import InputError, MissingDataError
from oneshot.evaluation import held_out
from oneshot.evaluation.baselines import Neighbour
from oneshot.evaluation.evaluator import Evaluator, alphabet_tests, lake_400, mnist
from oneshot.evaluation.mistakes import by_class, by_group, worst_mistakes
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.metrics.intervals import Score
from oneshot.nn.devices import find_device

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
SHOWN_CLASSES, SHOWN_MISTAKES = 10, 24


@dataclass(frozen=True)
class Evaluation:
    evaluator: Evaluator
    scores: dict[str, Score]

    @property
    def meanings(self) -> dict[str, str]:
        ways = min(WAYS, *map(len, self.evaluator.part.groups.values()))
        return {test: MEANINGS[test].format(ways=ways, chance=1 / ways) for test in self.scores}

    def document(self) -> dict[str, dict[str, Any]]:
        return {test: asdict(score) for test, score in self.scores.items()}

    def page(self) -> dict[str, Any]:
        """The values of the report's template."""
        groups, classes = by_group(self.evaluator), by_class(self.evaluator)
        return {
            "scores": self.scores,
            "meanings": self.meanings,
            "groups": sorted(groups.items(), key=lambda item: item[1].accuracy),
            "classes": sorted(classes.items(), key=lambda item: item[1])[:SHOWN_CLASSES],
            "mistakes": worst_mistakes(self.evaluator, SHOWN_MISTAKES),
            "png": _png,
        }


def evaluate(
    folder: Path,
    images: Path | None,
    data: Path | None,
    device: str | None,
    notify: Callable[[str], None],
) -> Evaluation:
    model = load_model(folder, find_device(device))
    return _on_images(model, images, notify) if images else _on_its_data(model, data, notify)


def _on_its_data(model: Model, data: Path | None, notify: Callable[[str], None]) -> Evaluation:
    source = model.config.data.source
    if source == "images":
        raise InputError("This model was trained on your own images: give --images PATH.")
    evaluator = Evaluator(model.scorer, held_out.alphabets(model.config, data))
    scores = alphabet_tests(model, evaluator)
    if source == "omniglot":
        scores = {"lake_400": lake_400(model, data)} | scores
        try:
            scores["mnist"] = mnist(model, data)
        except MissingDataError as error:
            notify(f"mnist was not scored. {error}")
    return Evaluation(evaluator, scores)


def _on_images(model: Model, images: Path, notify: Callable[[str], None]) -> Evaluation:
    part, collection = held_out.unseen_classes(images, model.config.image, model.split)
    classes = sum(map(len, part.groups.values()))
    notify(f"Testing on {classes:,} classes that are not in the model's train or validation part.")
    if collection.unreadable:
        notify(f"Skipped, unreadable: {some(collection.unreadable)}")
    if collection.copies:
        notify(f"Skipped, duplicates: {some([copy for copy, _ in collection.copies])}")
    evaluator = Evaluator(model.scorer, part)
    scores = {
        "one_shot": evaluator.one_shot(),
        "nearest_neighbour": Evaluator(Neighbour(), part).one_shot(),
        "verification": evaluator.verification(model.calibration),
    }
    return Evaluation(evaluator, scores | evaluator.rejection(model.calibration))


def _png(image: Tensor) -> bytes:
    pixels = 255 - image[0] if len(image) == 1 else image.permute(1, 2, 0)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels.numpy()).save(file, "PNG")
    return file.getvalue()
