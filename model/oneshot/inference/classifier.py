"""A support that has been embedded, and the answers that it gives."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oneshot.data.images.files import Skipped
from oneshot.errors import InputError
from oneshot.inference.embedding import embed_examples, embed_support
from oneshot.inference.examples import Example, Labelled, Reader
from oneshot.inference.gallery_file import GalleryFile, is_gallery
from oneshot.inference.model import Model
from oneshot.metrics.few_shot import Support
from oneshot.metrics.thresholds import support_threshold


@dataclass(frozen=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True)
class Answer:
    label: str | None
    """None for a query that was rejected as unknown."""
    probability: float
    """Of the best candidate, given that the query is of one of the support's classes."""
    candidates: list[Candidate]


class Classifier:
    def __init__(self, model: Model, counts: Mapping[str, int], embeddings: Tensor) -> None:
        """`embeddings` lie label after label."""
        self.model, self.labels, self._thresholds = model, list(counts), dict[float, float]()
        self.support = Support(embeddings, torch.tensor(list(counts.values())))

    @classmethod
    def of(cls, model: Model, classes: Labelled, reader: Reader) -> "Classifier":
        """A classifier whose support is a gallery's file, or pictures."""
        if not isinstance(classes, Mapping) and is_gallery(Path(classes)):
            model = (gallery := GalleryFile(classes)).embedder(model)
            counts, stored = gallery.embeddings(model.identity)
            return cls(model, counts, torch.from_numpy(stored).to(model.device.target))
        rows = defaultdict(list)
        for each, embedding in embed_support(model, reader.support(classes), reader.skipped):
            rows[each.label].append(embedding)
        if not rows:
            raise InputError(f"{classes} has no picture to use. {' '.join(reader.notes())}")
        counts = {label: len(found) for label, found in rows.items()}
        return cls(model, counts, torch.stack([row for found in rows.values() for row in found]))

    def threshold(self, reject: bool, false_accepts: float | None) -> float:
        """The least score of an answer that is accepted."""
        model = self.model
        if false_accepts is None:
            return model.calibration.reject_below if reject else -math.inf
        if reject:
            raise InputError("--reject and --false-accepts each set the threshold: give one.")
        if false_accepts not in self._thresholds:
            asked = model.scorer, model.cohort, self.support, self.labels, false_accepts
            self._thresholds[false_accepts] = math.nextafter(support_threshold(*asked), math.inf)
        return self._thresholds[false_accepts]

    def answers(
        self, queries: Iterable[Example], skipped: list[Skipped], top: int, threshold: float
    ) -> Iterator[tuple[Example, Answer]]:
        if top < 1:
            raise InputError(f"top is {top}: ask for one candidate or more.")
        for batch in embed_examples(self.model, queries, skipped):
            answers = self.decide(batch.embeddings, batch.blank, top, threshold)
            yield from zip(batch.examples, answers, strict=True)

    def scores(self, embeddings: Tensor, blank: list[bool]) -> tuple[Tensor, Tensor]:
        """As `Support.logits`. A blank query has no number."""
        model, calibration = self.model, self.model.calibration
        logits, best = self.support.logits(
            model.scorer, embeddings, calibration.sharpness, calibration.prototypes
        )
        return logits.masked_fill(torch.tensor(blank)[:, None], torch.nan), best

    def decide(
        self, embeddings: Tensor, blank: list[bool], top: int, threshold: float
    ) -> list[Answer]:
        rows = zip(*(each.numpy() for each in self.scores(embeddings, blank)), strict=True)
        return [self._answer(logits, best, top, threshold) for logits, best in rows]

    def _answer(
        self, logits: NDArray[np.float64], best: NDArray[np.float64], top: int, threshold: float
    ) -> Answer:
        if not np.isfinite(logits).all():
            return Answer(None, 0.0, [])
        likelihood = np.exp(logits - logits.max())
        total, order = math.fsum(likelihood), np.argsort(-logits, kind="stable")[:top]
        candidates = [Candidate(self.labels[n], float(likelihood[n] / total)) for n in order]
        known = best[order[0]] >= threshold
        return Answer(candidates[0].label if known else None, candidates[0].probability, candidates)
