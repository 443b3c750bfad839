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
    margin: float
    """By how much the wrong class outscored the right one."""
    query: Tensor
    right: Tensor
    wrong: Tensor


def by_group(evaluator: Evaluator) -> dict[str, Score]:
    return {
        name: over_alphabets([expected_accuracy(scores)], [table])
        for (name, table), scores in zip(
            evaluator.part.groups.items(), evaluator.scores, strict=True
        )
    }


def by_class(evaluator: Evaluator) -> dict[str, float]:
    accuracies: dict[str, float] = {}
    for (name, table), scores in zip(evaluator.part.groups.items(), evaluator.scores, strict=True):
        credits = by_character(expected_accuracy(scores), table).tolist()
        accuracies |= zip(_labels(evaluator, name), credits, strict=True)
    return accuracies


def worst_mistakes(evaluator: Evaluator, count: int) -> list[Mistake]:
    """The surest wrong answers, at most one for each class."""
    mistakes, images = [], evaluator.part.images
    for (name, table), scores in zip(evaluator.part.groups.items(), evaluator.scores, strict=True):
        labels = _labels(evaluator, name)
        for character, (rows, fair) in enumerate(zip(scores, fair_pairs(table), strict=True)):
            best, rivals = rows.max(1)
            margins = (best - rows[:, character]) * fair
            query, support = torch.unravel_index(margins.argmax(), margins.shape)
            if (margin := margins[query, support].item()) > 0:
                rival = int(rivals[query, support])
                shown = table[character, query], table[character, support], table[rival, support]
                pictures = (images[position] for position in shown)
                mistakes.append(Mistake(labels[character], labels[rival], margin, *pictures))
    return sorted(mistakes, key=lambda mistake: -mistake.margin)[:count]


def _labels(evaluator: Evaluator, group: str) -> list[str]:
    numbers = range(1, len(evaluator.part.groups[group]) + 1)
    return evaluator.part.names.get(group) or [
        f"{group}/character{number:02}" for number in numbers
    ]
