"""Which tests a model takes, and what is said of each."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.config.schema import Config
from oneshot.data.images.files import Files
from oneshot.data.images.loading import load_files
from oneshot.errors import InputError, MissingDataError
from oneshot.evaluation import held_out
from oneshot.evaluation.baselines import Neighbour
from oneshot.evaluation.evaluator import Evaluator, Pairs, Verification, lake_400, mnist
from oneshot.evaluation.mistakes import by_class, by_group, confusions, worst_mistakes
from oneshot.evaluation.unseen import unseen_classes
from oneshot.inference.model import Model
from oneshot.metrics.calibration import calibrate
from oneshot.metrics.heads import EXTRAS
from oneshot.metrics.intervals import Score
from oneshot.nn.devices import HOST

PERCENTS = 1, 5, 10
FITTED_HERE = "; the threshold is fitted to these, as the model has none for such images"
TITLES = {
    "lake_400": "Lake's 400 tasks",
    "wide": "One example a class",
    "one_shot": "One example a class",
    "five_shot": "Five examples a class",
    "nearest_neighbour": "Pixels alone",
    "verification": "Same or different",
    "known_accepted": "Known classes accepted",
    "unknown_rejected": "Strangers turned away",
    "accepted_and_right": "Accepted and right",
    **{f"accepted_and_right_at_{n}": f"Accepted and right, at {n}%" for n in PERCENTS},
    **{f"unknown_rejected_at_{n}": f"Strangers turned away, at {n}%" for n in PERCENTS},
    "mnist": "MNIST digits",
    "top_1": "Right answer",
    "top_5": "Right answer in the first five",
}
SHOWN_CLASSES, SHOWN_MISTAKES = 10, 24
MOST_ENCODED = 20  # images of a class. An encoder is slow, and it is the classes that are few.


@dataclass
class Evaluation:
    verdict: str = ""
    scores: dict[str, Score] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    """More of a test's JSON."""
    notes: list[str] = field(default_factory=list)
    sections: Callable[[], dict[str, Any]] = dict
    """The values for the report's sections, which take time to find."""
    pairs: Callable[[], Pairs] | None = None

    def add(self, test: str, score: Score, task: str, **details: Any) -> None:
        self.scores[test], self.tasks[test], self.details[test] = score, task, details

    def document(self) -> dict[str, dict[str, Any]]:
        return {
            test: asdict(score) | {"task": self.tasks[test]} | self.details[test]
            for test, score in self.scores.items()
        }

    def thresholds(self) -> str:
        """What the same and different pairs say, at any threshold."""
        if not isinstance(found := self.scores.get("verification"), Verification):
            return ""
        accepts = [
            f"at {float(rate):.1%} false accepts, "
            + ("too few pairs to tell" if share is None else f"{share:.2%} true accepts")
            for rate, share in found.true_accepts.items()
        ]
        rates = f"equal error rate {found.equal_error_rate:.2%}; AUC {found.auc:.4f}"
        return f"On those pairs: {rates}; {'; '.join(accepts)}."


def stated(score: Score) -> str:
    return f"{score.accuracy:.1%} (95% interval {score.ci95[0]:.1%} to {score.ci95[1]:.1%})"


def on_its_data(model: Model, data: Path | None) -> Evaluation:
    source, found = model.config.data.source, Evaluation()
    if source == "images":
        raise InputError("This model is for your own images: give --images PATH.")
    evaluator = Evaluator(model.scorer, held_out.alphabets(model.config, data))
    if source == "omniglot":
        found.add("lake_400", lake_400(model, data), "20-way, one-shot; the paper has 92.0%")
    ways = evaluator.part.ways
    found.add("wide", evaluator.one_shot(), f"every {ways}-way one-shot task in the test alphabets")
    _on_classes(found, model, evaluator, "wide", held_out.drawers(model.config))
    if source == "omniglot":
        try:
            task = "10-way, one-shot, with no fine-tuning; the paper has 70.3%"
            found.add("mnist", mnist(model, data), task)
        except MissingDataError as error:
            found.notes.append(f"mnist was not scored. {error}")
    return found


def on_images(model: Model, images: Path, labels: str | None, data: Path | None) -> Evaluation:
    unseen, config = unseen_classes(model, images, labels, data), model.config
    part, load, found = unseen.part, None, Evaluation(notes=unseen.notes)
    if config.pretrained:
        part = part.with_drawers(slice(MOST_ENCODED))
        load = partial(_load, unseen.files, part.files, config)
        found.notes.append(f"{config.encoder.name} may have met such classes in its pretraining.")
    evaluator, tables = Evaluator(model.scorer, part, load), part.groups.values()
    sizes = {"classes": sum(map(len, tables)), "images": sum(len(t.unique()) for t in tables)}
    found.notes.append(
        f"Testing on {sizes['images']:,} images of {sizes['classes']:,} classes "
        "that neither trained nor chose the model."
    )
    task = f"{part.ways}-way, one-shot, on new classes; chance is {1 / part.ways:.0%}"
    found.add("one_shot", evaluator.one_shot(), task, **sizes, left_out=unseen.left_out)
    pixels = Evaluator(Neighbour(), part).one_shot()
    found.add("nearest_neighbour", pixels, "the same tasks, by nearest neighbour on pixels")
    _on_classes(found, model, evaluator, "one_shot", slice(None))
    ours = found.scores["one_shot"]
    if ours.ci95[0] > pixels.ci95[1] or ours.ci95[1] < pixels.ci95[0]:
        which = "better" if ours.accuracy > pixels.accuracy else "worse"
        found.verdict += f" That is clearly {which} than pixels alone, at {pixels.accuracy:.1%}."
    else:
        found.verdict += f" Pixels alone get {pixels.accuracy:.1%}, and the two intervals overlap."
    found.verdict += " Among more classes it is right less often: --support scores your own job."
    return found


def _on_classes(
    found: Evaluation, model: Model, evaluator: Evaluator, main: str, drawers: slice
) -> None:
    calibration, ways, fitted = model.calibration, evaluator.part.ways, ""
    firsts = torch.cat([each.embeddings[:, 0] for each in evaluator.alphabets]).to(HOST)
    if not model.suits(functional.pad(firsts, (0, EXTRAS))):
        calibration, fitted = calibrate(model.scorer, evaluator.alphabets), FITTED_HERE
    if five := evaluator.five_shot(model.calibration):
        found.add("five_shot", five[0], f"{five[1]}-way, with five examples of each class")
    task = "pairs from new classes, half the same and half different" + fitted
    found.add("verification", evaluator.verification(calibration, drawers), task)
    known, unknown = evaluator.rejection(calibration)
    sizes = sorted(map(len, evaluator.part.groups.values()))
    among = " to ".join(map(str, dict.fromkeys((sizes[0], sizes[-1]))))
    task = f"at one fixed threshold, against one example each of {among} classes{fitted}"
    found.add("known_accepted", known, task)
    found.add("unknown_rejected", unknown, "the same, without the query's own class")
    found.verdict = (
        f"Given one example each of {ways} classes that it has never met, it names a new image "
        f"rightly {stated(found.scores[main])} of the time, where guessing gets {1 / ways:.0%}."
    )
    found.pairs = partial(evaluator.pairs, calibration, drawers)
    found.sections = lambda: {
        "groups": sorted(by_group(evaluator).items(), key=lambda item: item[1].accuracy),
        "classes": sorted(by_class(evaluator).items(), key=lambda item: item[1])[:SHOWN_CLASSES],
        "confusions": confusions(evaluator, SHOWN_CLASSES),
        "mistakes": worst_mistakes(evaluator, SHOWN_MISTAKES),
    }


def _load(files: Files, names: list[str], config: Config, positions: Tensor) -> Tensor:
    return load_files(files, [names[each] for each in positions.tolist()], config)
