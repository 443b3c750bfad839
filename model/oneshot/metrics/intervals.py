"""Accuracies with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from oneshot.metrics.tasks import by_character, fair_pairs

# A class's errors are partly those of the class that it is taken for, which inflates the variance.
# In simulation, 1 covers as little as 92% of the time, and this at least 96%.
CONFUSED_IN_PAIRS = 1.5


@dataclass(frozen=True)
class Score:
    accuracy: float
    ci95: tuple[float, float]


def over_tasks(credits: Tensor) -> Score:
    """Wilson's interval, for a list of separate tasks. It spans both ways of rounding a tie."""
    won, count = credits.sum().item(), len(credits)
    low, high = math.floor(won + 1e-9), math.ceil(won - 1e-9)
    bounds = wilson(low / count, count)[0], wilson(high / count, count)[1]
    return Score(credits.mean().item(), bounds)


def over_alphabets(credits: Sequence[Tensor], tables: Iterable[Tensor]) -> Score:
    """The mean over alphabets of credits `[character, query's drawer, support's drawer]`.

    These share their images, so counting them as independent would give far too narrow an interval.
    What is sampled is each alphabet's characters and its drawers, and the variances of the two add.
    """
    means, variance, images = [], 0.0, 0
    for credit, table in zip(credits, tables, strict=True):
        fair = fair_pairs(table)
        totals, pairs = (credit.to(fair.device) * fair).sum(0), fair.sum(0).double()
        # A drawer is in a pair as query or as support, so its mean counts twice.
        drawers = 2 * (totals.sum(0) + totals.sum(1)) / (pairs.sum(0) + pairs.sum(1))
        means.append(by_character(credit, table))
        variance += drawers.var().item() / len(drawers)
        images += len(table.unique())
    return over_classes(means, images, variance / len(means) ** 2)


def over_classes(groups: Sequence[Tensor], images: int, variance: float = 0.0) -> Score:
    """The mean over groups of their classes' accuracies, for classes like these.

    It is Wilson's interval at the effective sample size, with Student's quantile. A few classes may
    all happen to be easy, so one more, as unlike them as a class can be, adds to the `variance`.
    """
    mean = sum(each.mean().item() for each in groups) / len(groups)
    classes = sum(map(len, groups))
    spread = sum(each.var().item() / len(each) for each in groups if len(each) > 1)
    smoothed = (classes * mean + 1) / (classes + 2)
    widest = smoothed * (1 - smoothed)
    variance += CONFUSED_IN_PAIRS * spread / len(groups) ** 2 + widest / classes**2
    size = min(widest / variance, images)
    return Score(mean, wilson(mean, size, max(classes - len(groups), 1)))


def wilson(share: float, size: float, freedom: float = 1e12) -> tuple[float, float]:
    from scipy.special import stdtrit  # slow to import

    weight = float(stdtrit(freedom, 0.975)) ** 2 / size
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(max(weight * share * (1 - share), 0) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))
