"""The user's own job: labelled queries against their own support, as `classify` answers them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.images.files import Reason, Skipped
from oneshot.data.images.loading import opened
from oneshot.data.images.pictures import Picture, UnreadableError
from oneshot.data.signatures import Seen, signatures, thumbnail
from oneshot.evaluation.mistakes import Confusion
from oneshot.inference.classifier import Classifier
from oneshot.inference.embedding import Batch, embed_examples
from oneshot.inference.examples import Example, Labelled, Reader
from oneshot.inference.gallery_file import GalleryFile, is_gallery
from oneshot.metrics.intervals import Score, over_classes

TOP = 5


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    known: bool
    """Whether the support has its class."""
    answer: str | None
    """The best candidate."""
    credit: float
    credit_in_top: float
    score: float

    def accepted(self, threshold: float) -> bool:
        return self.answer is not None and self.score >= threshold


def met(batch: Batch, seen: Seen | None, kind: str) -> list[bool]:
    """Whether each image is a copy of one that trained the model or chose it."""
    if seen is None:
        return [False] * len(batch.examples)
    thumbnails = np.stack([each for each in batch.thumbnails if each is not None])
    return (seen.copies(signatures(thumbnails), kind) >= 0).tolist()


def enrolled_pictures(support: Labelled, labels: str, config: Config) -> Seen:
    """The support's pictures, by which a copy of one is known."""
    pictures: Iterable[Picture]
    if not isinstance(support, Mapping) and is_gallery(Path(support)):
        pictures = GalleryFile(support).pictures()
    else:
        pictures = (each.picture for each in Reader(labels).support(support))
    thumbnails = []
    for picture in pictures:
        with suppress(UnreadableError):
            thumbnails.append(thumbnail(opened(picture, config)))
    return Seen(signatures(np.stack(thumbnails)), torch.tensor([len(thumbnails)]))


def outcomes(
    classifier: Classifier,
    queries: Iterable[Example],
    seen: Seen | None,
    enrolled: Seen,
    skipped: list[Skipped],
) -> list[Outcome]:
    """How each query fared, but for those that the model has met or the support holds."""
    places, found = {label: n for n, label in enumerate(classifier.labels)}, []
    kind = classifier.model.config.image.kind
    for batch in embed_examples(classifier.model, queries, skipped, thumbnails=True):
        logits, scores = classifier.scores(batch.descriptions, batch.blank)
        is_met, is_enrolled = met(batch, seen, kind), met(batch, enrolled, kind)
        for index, (each, row) in enumerate(zip(batch.examples, logits, strict=True)):
            if is_met[index] or is_enrolled[index]:
                reason = Reason.MET if is_met[index] else Reason.IN_SUPPORT
                skipped.append(Skipped(each.name, reason))
                continue
            place, first, sound = places.get(each.label), int(row.argmax()), row.isfinite().all()
            answer = classifier.labels[first] if sound else None
            one, five = (_credit(row, place, top) if sound else 0.0 for top in (1, TOP))
            verdict = answer, one, five, float(scores[index])
            found.append(Outcome(each.name, each.label, place is not None, *verdict))
    return found


def by_label(credits: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    found = defaultdict(list)
    for label, credit in credits:
        found[label].append(credit)
    return dict(sorted(found.items()))


def balanced(credits: Iterable[tuple[str, float]]) -> Score:
    """The mean credit, in which each class weighs the same."""
    classes = by_label(credits).values()
    means = torch.tensor([sum(each) / len(each) for each in classes], dtype=torch.float64)
    return over_classes([means], sum(map(len, classes)))


def commonest_confusions(known: Sequence[Outcome], count: int) -> list[Confusion]:
    sizes = Counter(each.label for each in known)
    wrong = Counter((e.label, e.answer) for e in known if e.answer and e.answer != e.label)
    return [Confusion(a, b, times / sizes[a]) for (a, b), times in wrong.most_common(count)]


def _credit(logits: Tensor, place: int | None, top: int) -> float:
    """The chance that the right class is among the first `top`, with ties in random order."""
    if place is None:
        return 0.0
    ahead, level = (logits > logits[place]).sum().item(), (logits == logits[place]).sum().item()
    return min(max((top - ahead) / level, 0.0), 1.0)
