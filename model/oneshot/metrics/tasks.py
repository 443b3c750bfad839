"""One-shot tasks and the credit that scores earn on them. Ties share it, and a NaN earns none."""

import math

import torch
from torch import Tensor

from oneshot.config.schema import WAYS


def task_accuracy(scores: Tensor, answers: Tensor) -> Tensor:
    """The chance `[tasks]` of answering rightly from `scores [tasks, ways]`."""
    right = scores.gather(1, answers[:, None])
    return (scores <= right).all(1) / (scores == right).sum(1).clamp(min=1).double()


def expected_accuracy(scores: Tensor, ways: int = WAYS) -> Tensor:
    """The chance of winning a task drawn at random from one alphabet, with no sampling.

    `scores` is `[character, drawer, character, drawer]`. The result is `[character, query's drawer,
    support's drawer]`; where the two drawers are one it means nothing. If r of the n − 1 wrong
    characters outscore the right one, the task is won when none of them is drawn:
    C(n − 1 − r, ways − 1) / C(n − 1, ways − 1). Tied characters are put in random order.
    """
    n = len(scores)
    drawn = min(ways, n) - 1
    wins = [math.comb(n - 1 - r, drawn) / math.comb(n - 1, drawn) for r in range(n)]
    total = torch.tensor([0.0, *wins], dtype=torch.float64).cumsum(0)
    total = total.to(scores.device, non_blocking=True)
    right = scores.diagonal(dim1=0, dim2=2).permute(2, 0, 1)[:, :, None]
    ahead = n - (scores <= right).sum(2)
    level = (scores == right).sum(2)
    return (total[ahead + level] - total[ahead]) / level.clamp(min=1)


def fair_pairs(table: Tensor) -> Tensor:
    """`[character, drawer, drawer]`: where query and support are two different images."""
    return table[:, :, None] != table[:, None, :]


def by_character(credit: Tensor, table: Tensor) -> Tensor:
    """The mean credit of each character that has two images or more, on `credit`'s device."""
    fair = fair_pairs(table)
    rows, fair = (
        each.to(credit.device, non_blocking=True)
        for each in (fair.any((1, 2)).nonzero()[:, 0], fair)
    )
    return ((credit * fair).sum((1, 2)) / fair.sum((1, 2)))[rows]


def draw_tasks(table: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Tasks within one alphabet, as flat positions in its `[character, drawer]` table.

    Returns the queries `[count]` and the supports `[count, ways]`, whose first is the answer.
    """
    characters, drawers = table.shape
    chosen = torch.rand(count, characters, generator=generator).argsort(1)[:, :WAYS]
    hands = torch.rand(count, drawers, generator=generator).argsort(1)
    return chosen[:, 0] * drawers + hands[:, 0], chosen * drawers + hands[:, 1:2]
