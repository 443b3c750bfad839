"""A support that has been embedded, and the answers that it gives."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oneshot.data.images.files import Skipped
from oneshot.errors import InputError
from oneshot.inference.embedding import embed_examples, embed_support
from oneshot.inference.examples import Enrolled, Example, Labelled, Reader
from oneshot.inference.gallery_file import GalleryFile, is_gallery
from oneshot.inference.judge import Judge
from oneshot.inference.model import Model
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import EXTRAS
from oneshot.metrics.teaching import Lesson, teach

COMPARED = 48  # examples, to see whether the model's calibration holds for them
CALLED_SAME = 0.5  # if it says that of more of their different pairs, it does not


@dataclass(frozen=True)
class Candidate:
    label: str
    probability: float | None


@dataclass(frozen=True)
class Answer:
    label: str | None
    """None for a query that was rejected as unknown."""
    probability: float | None
    """Of the best candidate, given that the query is of one of the support's classes.

    None if neither the support nor the model has evidence for one.
    """
    candidates: list[Candidate]
    score: float | None = None
    threshold: float | None = None
    """The least score that is accepted, if one was asked for."""
    nearest: str | None = None
    """The name of the best candidate's nearest example."""


@dataclass(frozen=True)
class Rule:
    """Which queries are accepted. With nothing set, all are."""

    reject: bool = False
    false_accepts: float | None = None
    threshold: float | None = None
    strangers: Labelled | None = None

    def __post_init__(self) -> None:
        rates = self.reject + (self.false_accepts is not None)
        if rates + (self.threshold is not None) > 1:
            raise InputError("--reject, --false-accepts and --threshold each set it: give one.")
        if self.strangers is not None and not rates:
            raise InputError("--strangers are to measure a rate on: give --false-accepts too.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"The threshold is {self.threshold}: give a score, as answers have.")


class Classifier:
    def __init__(self, model: Model, enrolled: Enrolled) -> None:
        self.model, self.labels, self.names = model, list(enrolled.counts), enrolled.names
        self.support = support_of(enrolled)
        stored = enrolled.lesson and Lesson.from_bytes(enrolled.lesson)
        self.lesson = stored or teach(model.head, self.support)
        self._thresholds: dict[tuple[bool, float | None], float] = {}

    @classmethod
    def of(cls, model: Model, classes: Labelled, reader: Reader) -> "Classifier":
        """A classifier whose support is a gallery's file, or pictures."""
        if not isinstance(classes, Mapping) and is_gallery(Path(classes)):
            model = (gallery := GalleryFile(classes)).embedder(model)
            classifier = cls(model, enrolled := gallery.enrolled(model.identity))
            if not enrolled.lesson:
                gallery.keep_lesson(classifier.lesson.to_bytes(), enrolled.revision)
        else:
            classifier = cls(model, _enrolled(model, classes, reader))
        for row, rival in classifier.lesson.suspects.tolist():
            own, other = (
                classifier.labels[n] for n in (int(classifier.support.classes[row]), rival)
            )
            reader.warnings.append(
                f"{classifier.names[row] or 'An example'} is filed under {own}, but looks like "
                f"{other}: move or remove it if it is misfiled."
            )
        return classifier

    @cached_property
    def judge(self) -> Judge:
        model, support = self.model, self.support
        step = -(-len(support.classes) // COMPARED)
        rows, classes = support.embeddings[::step], support.classes[::step]
        alike = model.suits(rows)
        if alike and len(classes.unique()) > 3:
            logits = model.calibration.logits(model.head.pairs(rows, rows))
            alike = bool((logits[classes[:, None] < classes] > 0).float().mean() <= CALLED_SAME)
        return Judge(model.head, support, self.lesson, alike, model.cohort if alike else None)

    def threshold(self, rule: Rule, reader: Reader) -> float | None:
        """The least score of an answer that is accepted."""
        rate, judge = rule.false_accepts, self.judge
        if rate is None and not rule.reject:
            return rule.threshold
        if rule.strangers is not None:
            given = support_of(_enrolled(self.model, rule.strangers, reader))
            return judge.rejecting(given) if rate is None else judge.threshold(rate, given)
        if (key := (rule.reject, rate)) not in self._thresholds:
            self._thresholds[key] = judge.rejecting() if rate is None else judge.threshold(rate)
        return self._thresholds[key]

    def answers(
        self, queries: Iterable[Example], skipped: list[Skipped], top: int, threshold: float | None
    ) -> Iterator[tuple[Example, Answer]]:
        if top < 1:
            raise InputError(f"top is {top}: ask for one candidate or more.")
        for batch in embed_examples(self.model, queries, skipped):
            answers = self.decide(batch.descriptions, batch.blank, top, threshold)
            yield from zip(batch.examples, answers, strict=True)

    def scores(self, descriptions: Tensor, blank: list[bool]) -> tuple[Tensor, Tensor]:
        """What ranks the classes, and each query's score. A blank query has no number."""
        logits, likeness = self.judge.match(descriptions)
        scores = self.judge.scores(logits, likeness)
        return logits.masked_fill(torch.tensor(blank)[:, None], torch.nan), scores

    def decide(
        self, descriptions: Tensor, blank: list[bool], top: int, threshold: float | None
    ) -> list[Answer]:
        rows = zip(descriptions, *self.scores(descriptions, blank), strict=True)
        return [self._answer(*row, top, threshold) for row in rows]

    def _answer(
        self, description: Tensor, ranking: Tensor, score: Tensor, top: int, threshold: float | None
    ) -> Answer:
        if not np.isfinite(logits := ranking.numpy()).all():
            return Answer(None, 0.0, [], None, threshold)
        order, sharpness = np.argsort(-logits, kind="stable")[:top], self.judge.sharpness
        likelihood = np.exp((sharpness or 0) * (logits - logits.max()))
        shares = likelihood[order] / math.fsum(likelihood)
        candidates = [
            Candidate(self.labels[n], None if sharpness is None else float(share))
            for n, share in zip(order, shares, strict=True)
        ]
        start = int(self.support.counts[: order[0]].sum())
        own = self.support.embeddings[start : start + int(self.support.counts[order[0]])]
        nearest = self.names[start + int((own - description)[:, :-EXTRAS].norm(dim=1).argmin())]
        label = candidates[0].label if threshold is None or score >= threshold else None
        return Answer(
            label, candidates[0].probability, candidates, float(score), threshold, nearest
        )


def support_of(enrolled: Enrolled) -> Support:
    return Support(torch.from_numpy(enrolled.rows), torch.tensor(list(enrolled.counts.values())))


def _enrolled(model: Model, classes: Labelled, reader: Reader) -> Enrolled:
    found = defaultdict(list)
    for each, description in embed_support(model, reader.support(classes), reader.skipped):
        found[each.label].append((each.name, description))
    if not found:
        raise InputError(f"{classes} has no picture to use. {' '.join(reader.notes())}")
    names, rows = zip(*(row for rows in found.values() for row in rows), strict=True)
    counts = {label: len(rows) for label, rows in found.items()}
    return Enrolled(counts, torch.stack(rows).numpy(), list(names))
