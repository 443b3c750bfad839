"""A problem that a search is given: its parameters, and the curve of any config."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Config = dict[str, Any]
Array = np.ndarray

FIRST_RUNG = 2  # LCBench's first epoch says nothing of its last


@dataclass(frozen=True)
class Parameter:
    name: str
    low: float = 0
    high: float = 1
    log: bool = False
    whole: bool = False
    choices: tuple[str, ...] = ()
    when: tuple[str, tuple[str, ...]] | None = None
    """It counts only while this other parameter has one of these values."""

    def value(self, position: float) -> Any:
        if self.choices:
            return self.choices[min(int(position * len(self.choices)), len(self.choices) - 1)]
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        value = low * (high / low) ** position if self.log else low + position * (high - low)
        value = min(max(value, self.low), self.high)
        return round(value) if self.whole else value

    def is_active(self, config: Config) -> bool:
        return self.when is None or config[self.when[0]] in self.when[1]


@dataclass(frozen=True)
class Task:
    suite: str
    name: str
    parameters: tuple[Parameter, ...]
    steps: int
    curves: Callable[[list[Config]], Array]
    """The losses, `[configs, steps]`."""
    best: float | None = None
    """The lowest loss, where that is known without a search."""
    rough: bool = False
    """Its losses are those of single trainings, so near configs differ by luck."""
    costs: Callable[[list[Config]], Array] | None = None
    """A second objective to minimise, `[configs, steps]`."""
    constraints: Callable[[Config], Array] | None = None
    table: Array | None = None
    """Of a table: every row's loss and cost."""

    def config(self, positions: Array) -> Config:
        pairs = zip(self.parameters, positions.tolist(), strict=True)
        return {each.name: each.value(position) for each, position in pairs}

    def active(self, config: Config) -> Config:
        return {p.name: config[p.name] for p in self.parameters if p.is_active(config)}
