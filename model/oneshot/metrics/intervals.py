"""Accuracies with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.special import ndtri
from scipy.stats import binomtest
from torch import Tensor

from oneshot.metrics.tasks import by_character, fair_pairs

Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Score:
    accuracy: float
    ci95: tuple[float, float]


def over_tasks(credits: Tensor) -> Score:
    """Wilson's interval, for a list of separate tasks. It spans both ways of rounding a tie."""
    won = credits.sum().item()
    low, high = (
        binomtest(count, len(credits)).proportion_ci(method="wilson")
        for count in (math.floor(won + 1e-9), math.ceil(won - 1e-9))
    )
    return Score(credits.mean().item(), (float(low.low), float(high.high)))


def over_alphabets(credits: Sequence[Tensor], tables: Iterable[Tensor]) -> Score:
    """The mean over alphabets of credits `[character, query's drawer, support's drawer]`.

    These share their images, so counting them as independent would give far too narrow an interval.
    What is sampled is each alphabet's characters and its drawers, and the variances of the two add.
    """
    means, variance = [], 0.0
    for credit, table in zip(credits, tables, strict=True):
        characters, fair = by_character(credit, table), fair_pairs(table)
        totals, pairs = (credit.to(fair.device) * fair).sum(0), fair.sum(0).double()
        # A drawer is in a pair as query or as support, so its mean counts twice.
        drawers = 2 * (totals.sum(0) + totals.sum(1)) / (pairs.sum(0) + pairs.sum(1))
        means.append(characters.mean().item())
        variance += sum(each.var().item() / len(each) for each in (characters, drawers))
    mean, half = sum(means) / len(means), Z * math.sqrt(variance) / len(means)
    return Score(mean, (max(0.0, mean - half), min(1.0, mean + half)))
