"""The score above which a stranger is accepted no more often than a user can bear.

The unit of evidence is a class, or a pair of classes. Images of one class tend to pass or fail
together, so many of them, as in a burst, say little more than one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from oneshot.errors import InputError
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import FittedHead, Head

RUNNER_UP = 0.5  # the share of its likeness that is taken from the best class's
LEAST_CLASSES = 9  # among fewer, the runner-up says little
FOLDS, PAIR_FOLDS = 20, 4


@dataclass(frozen=True)
class Strangers:
    scores: Tensor
    units: Tensor

    @classmethod
    def joined(cls, parts: Iterable["Strangers"]) -> Self:
        """Each part's units are its own."""
        scores, units, start = [torch.empty(0)], [torch.empty(0, dtype=torch.long)], 0
        for part in parts:
            scores.append(part.scores)
            units.append(start + part.units.unique(return_inverse=True)[1])
            start += part.count
        return cls(torch.cat(scores), torch.cat(units))

    @property
    def count(self) -> int:
        return len(self.units.unique())

    def threshold(self, rate: float) -> float:
        """The least score to accept, if there are `needed(rate)` units.

        It is conformal risk control: one more unit is allowed for, all of whose images pass.
        """
        scores, order = self.scores.nan_to_num(torch.inf).sort(descending=True)
        _, inverse, sizes = self.units.unique(return_inverse=True, return_counts=True)
        passed = (1 / sizes[inverse[order]].double()).cumsum(0)
        first = int((passed <= rate * (self.count + 1) - 1 + 1e-9).sum())
        return math.nextafter(scores[min(first, len(scores) - 1)].item(), math.inf)


def needed(rate: float) -> int:
    """The fewest units that a rate can be measured on."""
    if not 0 < rate < 1:
        raise InputError(f"The rate of false accepts is {rate}: give a fraction, such as 0.01.")
    return max(math.ceil(1 / rate - 1e-9) - 1, 3)


def scores_of(logits: Tensor, likeness: Tensor, classes: int) -> Tensor:
    """What a threshold is applied to: the best class's likeness, less some of the runner-up's."""
    first = logits.argmax(1, True)
    best = likeness.gather(1, first)[:, 0]
    if classes < LEAST_CLASSES:
        return best
    return best - RUNNER_UP * likeness.scatter(1, first, -torch.inf).amax(1)


def own_strangers(
    head: Head, support: Support, sampled: Tensor, asked: Tensor, classes: int
) -> Strangers:
    """The examples at `asked`, each among the other classes, by a head fitted without its own.

    The head is fitted to those `sampled`, and `classes` is the number in the real support.
    """
    match, fitted = head.against(support), isinstance(head, FittedHead)
    taught, every = support.classes[sampled], torch.arange(len(support.counts))
    # A class that taught nothing is a stranger to the head as it is.
    folds = torch.where(torch.isin(every, taught) & fitted, every % FOLDS, -1)
    found = []
    for fold in folds[support.classes[asked]].unique():
        rows, gone = asked[folds[support.classes[asked]] == fold], (folds == fold) & (fold >= 0)
        rest = sampled[~gone[taught]]
        scorer = head.refitted(support.only(rest)).against(support) if fold >= 0 else match
        hidden = gone | (support.classes[rows, None] == every)
        pair = (each.masked_fill(hidden, -torch.inf) for each in scorer(support.embeddings[rows]))
        found.append(Strangers(scores_of(next(pair), next(pair), classes), support.classes[rows]))
    return Strangers.joined(found)


def new_pairs(head: Head, samples: Iterable[Support]) -> tuple[Tensor, Strangers]:
    """The scores of same and of different pairs within each sample, of classes new to the head."""
    same, different = [torch.empty(0)], []
    for sample in samples:
        count = min(PAIR_FOLDS, len(sample.counts) // 2) if isinstance(head, FittedHead) else 1
        for held in (sample.classes % count == fold for fold in range(count)):
            rest, part = sample.only(~held), sample.only(held)
            fitted = head.refitted(rest if len(rest.counts) else sample)
            scores, classes = fitted.pairs(part.embeddings, part.embeddings), part.classes
            same.append(scores[(classes[:, None] == classes).triu(1)])
            units, apart = classes[:, None] * len(part.counts) + classes, classes[:, None] < classes
            different.append(Strangers(scores[apart], units[apart]))
    return torch.cat(same), Strangers.joined(different)
