"""The search space: which parameters vary, and over what."""

import math
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from hpo.tables import Section

Value = bool | int | float | str
Params = dict[str, Value]


class Range(Section):
    """Numbers from `low` to `high`. A sampler sees them as positions from 0 to 1."""

    low: int | float
    high: int | float
    step: int = Field(default=1, ge=1)
    spacing: Literal["linear", "log", "log_from_high"] = "linear"
    knee: float = Field(default=0.0, ge=0)
    """A log spacing turns linear within this distance of its dense end, which can then be zero."""
    prior: int | float | None = None
    spread: float | None = Field(default=None, gt=0)

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def position(self, value: Value) -> float:
        start, end = self._ends()
        return (self._warp(float(value)) - start) / (end - start)

    def value(self, position: float) -> Value:
        if not 0 < position < 1:
            return self.low if position <= 0 else self.high
        start, end = self._ends()
        warped = start + position * (end - start)
        if self.spacing == "log":
            return self.nearest(math.exp(warped) - self.knee)
        if self.spacing == "log_from_high":
            return self.nearest(self.high + self.knee - math.exp(-warped))
        return self.nearest(warped)

    def nearest(self, value: Value) -> Value:
        number = float(value)
        if self.whole:
            number = self.low + self.step * round((number - self.low) / self.step)
        return min(max(number, self.low), self.high)

    def __str__(self) -> str:
        step = f" in steps of {self.step}" if self.step > 1 else ""
        spacing = "" if self.spacing == "linear" else f", {self.spacing.replace('_', ' ')}"
        return f"{self.low:g} to {self.high:g}{step}{spacing}"

    def _warp(self, number: float) -> float:
        if self.spacing == "log":
            return math.log(number + self.knee)
        if self.spacing == "log_from_high":
            return -math.log(self.high + self.knee - number)
        return number

    def _ends(self) -> tuple[float, float]:
        # Half a step beyond each end gives the end values as much room as the others.
        margin = self.step / 2 if self.whole and self.spacing == "linear" else 0
        return self._warp(self.low - margin), self._warp(self.high + margin)


class Choice(Section):
    choices: list[Value]
    prior: Value | None = None
    spread: float | None = Field(default=None, gt=0)

    def position(self, value: Value) -> float:
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def value(self, position: float) -> Value:
        return self.choices[min(max(int(position * len(self.choices)), 0), len(self.choices) - 1)]

    def nearest(self, value: Value) -> Value:
        return value if value in self.choices else self.choices[0]

    def __str__(self) -> str:
        return ", ".join(map(str, self.choices))


Dimension = Range | Choice


class Space(Section):
    dimensions: dict[str, Dimension]
    ties: dict[str, str] = Field(default={})
    """Keys that take the value of another key."""
    families: dict[str, str] = Field(default={})
    """Keys that tend to move together, such as each layer's learning rate, have one family."""
    structural: list[str] = Field(default=[])
    """The keys that decide whether a config is feasible."""

    def with_ties(self, params: Mapping[str, Value], fixed: Mapping[str, Value]) -> Params:
        """`params` and the tied keys. A key that is not searched has its value in `fixed`."""
        values = {**fixed, **params}
        return dict(params) | {key: values[leader] for key, leader in self.ties.items()}
