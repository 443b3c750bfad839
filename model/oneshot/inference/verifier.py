"""Whether two images show one class, where there is evidence to say so by."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from oneshot.data.images.loading import opened
from oneshot.data.images.pictures import Picture, is_drawing
from oneshot.errors import InputError
from oneshot.inference.embedding import embed_examples
from oneshot.inference.examples import unlabelled
from oneshot.inference.judge import Judge, pair_threshold
from oneshot.inference.model import Model
from oneshot.metrics.thresholds import Strangers, needed, new_pairs

NO_EVIDENCE = "The model is not calibrated for images like these"


@dataclass(frozen=True)
class Comparison:
    probability: float | None
    same: bool | None
    """None is undecided."""
    score: float | None = None
    threshold: float | None = None
    """The least score that is called the same, if a rate or a threshold was given."""


class Verifier:
    """With a `judge`, the evidence is its support's. Without, it is the model's validation part."""

    def __init__(self, model: Model, judge: Judge | None = None) -> None:
        self.model, self.judge = model, judge

    def compare(
        self,
        a: Picture,
        b: Picture,
        false_accepts: float | None = None,
        threshold: float | None = None,
    ) -> Comparison:
        model, judge, rate = self.model, self.judge, false_accepts
        if rate is not None and needed(rate) and threshold is not None:
            raise InputError("--false-accepts and --threshold each set it: give one.")
        (batch,) = embed_examples(model, unlabelled([a, b]), [])
        if any(batch.blank):
            return Comparison(0.0, False)
        score = (judge.head if judge else model.head).pairs(*batch.descriptions.split(1))
        calibrated = judge.calibrated if judge else self._knows((a, b), batch.descriptions)
        line = judge and judge.line
        if not line and calibrated and not (judge and judge.lesson.head):
            line = model.calibration.scale, model.calibration.offset
        if rate is not None and not (judge or calibrated):
            raise InputError(f"{NO_EVIDENCE}: give --support, with a few images of some classes.")
        if rate is not None:
            threshold = (
                judge.pair_threshold(rate) if judge else pair_threshold(self._different, rate)
            )
        probability = (line[0] * score + line[1]).sigmoid().item() if line else None
        same = None if probability is None else probability > 0.5
        same = same if threshold is None else score.item() >= threshold
        return Comparison(probability, same, score.item(), threshold)

    def _knows(self, pictures: tuple[Picture, Picture], descriptions: Tensor) -> bool:
        config = self.model.config
        drawn = (is_drawing(opened(each, config)) for each in pictures)
        return bool(self.model.is_calibrated_for(descriptions).all()) and (
            config.image.kind != "drawings" or all(drawn)
        )

    @cached_property
    def _different(self) -> Strangers:
        groups = self.model.cohort.by_group() if self.model.cohort else ()
        return new_pairs(self.model.head, groups)[1]
