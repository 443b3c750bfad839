"""Means with 95% intervals, and Markdown tables, as the docs show them."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import t


def mean_and_margin(values: ArrayLike) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval for it."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return float(sample.mean()), float("nan")
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    return float(sample.mean()), float(t.ppf(0.975, len(sample) - 1) * error)


def percent(rates: ArrayLike) -> str:
    mean, margin = mean_and_margin(rates)
    return f"{100 * mean:.2f}" + ("" if np.isnan(margin) else f" ± {100 * margin:.2f}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print(flush=True)
