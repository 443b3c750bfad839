"""The user's own job: labelled queries against their own support, as `classify` answers them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oneshot.data.images.files import Reason, Skipped
from oneshot.data.images.pictures import Encoded
from oneshot.data.signatures import Seen, signatures
from oneshot.evaluation.mistakes import Confusion
from oneshot.inference.classifier import Classifier
from oneshot.inference.embedding import Batch, embed_examples
from oneshot.inference.examples import Example
from oneshot.metrics.intervals import Score, over_classes

TOP = 5
SAME = 1e-3  # of its length: an embedding this near to an example's is of that very image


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
    accepted: bool


def met(batch: Batch, seen: Seen | None, kind: str) -> list[bool]:
    """Whether each image is a copy of one that trained the model or chose it."""
    if seen is None:
        return [False] * len(batch.examples)
    thumbnails = np.stack([each for each in batch.thumbnails if each is not None])
    return (seen.copies(signatures(thumbnails), kind) >= 0).tolist()


def outcomes(
    classifier: Classifier,
    queries: Iterable[Example],
    threshold: float,
    seen: Seen | None,
    digests: Collection[bytes],
    skipped: list[Skipped],
) -> list[Outcome]:
    """How each query fared, but for those that the model has met or the support holds.

    `digests` are of a gallery's files, which another machine may have embedded a little otherwise.
    """
    places, found = {label: n for n, label in enumerate(classifier.labels)}, []
    examples, kind = classifier.support.embeddings, classifier.model.config.image.kind
    for batch in embed_examples(classifier.model, queries, skipped, thumbnails=True):
        logits, best = classifier.scores(batch.embeddings, batch.blank)
        is_met = met(batch, seen, kind)
        for index, each in enumerate(batch.examples):
            embedding, row, scores = batch.embeddings[index], logits[index], best[index]
            nearest = examples[(classifier.support.classes == scores.argmax()).to(examples.device)]
            alike = ((nearest - embedding).norm(dim=1) < SAME * embedding.norm()).any()
            contents = each.picture.contents if isinstance(each.picture, Encoded) else b""
            if is_met[index] or alike or hashlib.sha256(contents).digest() in digests:
                reason = Reason.MET if is_met[index] else Reason.IN_SUPPORT
                skipped.append(Skipped(each.name, reason))
                continue
            place, first, sound = places.get(each.label), int(row.argmax()), row.isfinite().all()
            answer = classifier.labels[first] if sound else None
            one, five = (_credit(row, place, top) if sound else 0.0 for top in (1, TOP))
            verdict = answer, one, five, bool(sound and scores[first] >= threshold)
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
