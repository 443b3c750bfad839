"""Accuracies with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

Z = 1.959964


@dataclass(frozen=True)
class Score:
    accuracy: float
    ci95: tuple[float, float]


def over_tasks(credits: Tensor) -> Score:
    """Wilson's interval, for a list of separate tasks."""
    n, rate = len(credits), credits.mean().item()
    centre = (rate + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Score(rate, (max(0.0, centre - half), min(1.0, centre + half)))


def over_alphabets(credits: Sequence[Tensor]) -> Score:
    """The mean over alphabets of credits `[character, query's drawer, support's drawer]`.

    These share their images, so counting them as independent would give far too narrow an interval.
    What is sampled is each alphabet's characters and its drawers, and the variances of the two add.
    """
    means, variance = [], 0.0
    for credit in credits:
        characters, drawers, _ = credit.shape
        credit = credit.clone()
        credit.diagonal(dim1=1, dim2=2).zero_()
        by_character = credit.sum((1, 2)) / (drawers * (drawers - 1))
        pairs = credit.mean(0)
        both_roles = (pairs.sum(0) + pairs.sum(1)) / (drawers - 1)
        means.append(by_character.mean().item())
        variance += by_character.var().item() / characters + both_roles.var().item() / drawers
    mean, half = sum(means) / len(means), Z * math.sqrt(variance) / len(means)
    return Score(mean, (max(0.0, mean - half), min(1.0, mean + half)))
