"""Where a model goes wrong on a test part."""

from dataclasses import dataclass

import torch
from torch import Tensor

from oneshot.evaluation.evaluator import Evaluator
from oneshot.metrics.intervals import Score, over_alphabets
from oneshot.metrics.tasks import by_character, expected_accuracy, fair_pairs


@dataclass(frozen=True)
class Mistake:
    label: str
    taken_for: str
    images: Tensor
    """The query, the right class's example, and the one that was preferred."""
    files: list[str]


@dataclass(frozen=True)
class Confusion:
    label: str
    taken_for: str
    share: float
    """Of that label's queries."""


def by_group(evaluator: Evaluator) -> dict[str, Score]:
    groups = zip(evaluator.part.groups.items(), evaluator.scores, strict=True)
    return {name: over_alphabets([expected_accuracy(s)], [table]) for (name, table), s in groups}


def by_class(evaluator: Evaluator) -> dict[str, float]:
    accuracies: dict[str, float] = {}
    for (labels, _, table), scores in zip(evaluator.alphabets, evaluator.scores, strict=True):
        credits = by_character(expected_accuracy(scores), table).tolist()
        accuracies |= zip(labels, credits, strict=True)
    return accuracies


def confusions(evaluator: Evaluator, count: int) -> list[Confusion]:
    """The commonest, against one example of every class of the alphabet."""
    found = []
    for (labels, _, table), scores in zip(evaluator.alphabets, evaluator.scores, strict=True):
        for label, answers, fair in zip(labels, scores.argmax(2), fair_pairs(table), strict=True):
            shares = answers[fair].bincount(minlength=len(labels)) / fair.sum()
            pairs = zip(labels, shares.tolist(), strict=True)
            found += [Confusion(label, other, share) for other, share in pairs if other != label]
    return sorted((each for each in found if each.share), key=lambda each: -each.share)[:count]


def worst_mistakes(evaluator: Evaluator, count: int) -> list[Mistake]:
    """The surest wrong answers, at most one for each class."""
    found, files = [], evaluator.part.files
    for (labels, _, table), scores in zip(evaluator.alphabets, evaluator.scores, strict=True):
        for character, (rows, fair) in enumerate(zip(scores, fair_pairs(table), strict=True)):
            best, rivals = rows.max(1)
            margins = (best - rows[:, character]) * fair
            query, support = torch.unravel_index(margins.argmax(), margins.shape)
            if (margin := margins[query, support].item()) > 0:
                rival = int(rivals[query, support])
                shown = table[character, query], table[character, support], table[rival, support]
                found.append((margin, labels[character], labels[rival], torch.stack(shown)))
    return [
        Mistake(label, other, evaluator.images(shown), [files[n] for n in shown] if files else [])
        for _, label, other, shown in sorted(found, key=lambda each: -each[0])[:count]
    ]
