"""The search space: which parameters vary, and over what."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AllowInfNan, Field

from hpo.files.toml import Section

Value = bool | int | Annotated[float, AllowInfNan()] | str | list[Any] | dict[str, Any] | None
Params = dict[str, Value]


def index_of(choices: Sequence[Any], value: Any) -> int | None:
    """Where `value` is among `choices`. To this, 1 and 1.0 are two choices, and NaN is one."""
    text = repr(value)
    same = (index for index, each in enumerate(choices) if repr(each) == text)
    equal = (index for index, each in enumerate(choices) if each == value)
    return next(itertools.chain(same, equal), None)


class Range(Section):
    """Numbers from `low` to `high`. A sampler sees them as positions from 0 to 1."""

    low: int | float
    high: int | float
    step: int | float = Field(default=1, gt=0)
    """Between real numbers, only a step that is itself a real number counts."""
    spacing: Literal["linear", "log", "log_from_high"] = "linear"
    knee: float = Field(default=0.0, ge=0)
    """A log spacing turns linear within this distance of its dense end, which can then be zero."""
    prior: int | float | None = None
    spread: float | None = Field(default=None, gt=0)

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    @property
    def stepped(self) -> bool:
        return self.whole or isinstance(self.step, float)

    def holds(self, value: Any) -> bool:
        return type(value) in (int, float) and bool(self.low <= value <= self.high)

    def position(self, value: Any) -> float:
        start, end = self._ends()
        return (self._warp(float(value)) - start) / (end - start) if end > start else 0.5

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

    def nearest(self, value: Any) -> Value:
        number = float(value) if isinstance(value, int | float) else self.low
        if self.stepped:
            number = round(self.low + self.step * round((number - self.low) / self.step), 15)
        return min(max(number, self.low), self.high)

    def __str__(self) -> str:
        step = f" in steps of {self.step}" if self.stepped and self.step != 1 else ""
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
        margin = self.step / 2 if self.stepped and self.spacing == "linear" else 0
        return self._warp(self.low - margin), self._warp(self.high + margin)


class Choice(Section):
    choices: list[Value]
    prior: Value | None = None
    spread: float | None = Field(default=None, gt=0)

    def holds(self, value: Any) -> bool:
        return index_of(self.choices, value) is not None

    def position(self, value: Value) -> float:
        return ((index_of(self.choices, value) or 0) + 0.5) / len(self.choices)

    def value(self, position: float) -> Value:
        return self.choices[min(max(int(position * len(self.choices)), 0), len(self.choices) - 1)]

    def nearest(self, value: Value) -> Value:
        return self.choices[index_of(self.choices, value) or 0]

    def __str__(self) -> str:
        return ", ".join(map(str, self.choices))


Dimension = Range | Choice


class Belief(Section):
    """A prior for a parameter whose range is not known until the learner asks for it."""

    value: Value
    spread: float = Field(gt=0)


class Stage(Section):
    """Trials that change a few keys of the best config so far, and keep the rest."""

    grid: dict[str, list[Value]] = Field(default={})
    """Its trials take every combination of these in turn, the first key changing slowest."""
    vary: list[str] = Field(default=[])
    """The keys that the sampler chooses."""
    trials: int = Field(default=1, ge=1)
    must_lead: bool = False
    """Its trials are pruned unless they lead the best, and no later stage builds on them."""

    def combination(self, index: int) -> Params:
        chosen: Params = {}
        for key, values in reversed(self.grid.items()):
            index, place = divmod(index, len(values))
            chosen[key] = values[place]
        return chosen


class Space(Section):
    dimensions: dict[str, Dimension]
    ties: dict[str, str] = Field(default={})
    """Keys that take the value of another key."""
    families: dict[str, str] = Field(default={})
    """Keys that tend to move together, such as each layer's learning rate, have one family."""
    structural: list[str] = Field(default=[])
    """The keys that decide whether a config is feasible."""
    conditions: dict[str, dict[str, list[Value]]] = Field(default={})
    """A key here is used only while other keys have one of these values. It follows them."""
    fixed: Params = Field(default={})
    open: bool = False
    """The learner names its parameters as it runs, so `dimensions` grows with the study."""
    priors: dict[str, Belief] = Field(default={})
    stages: list[Stage] = Field(default=[])
    """With these, the search takes them in order. The last goes on for as long as the study."""
    changed: list[str] = Field(default=[])
    """The keys whose ranges a user has changed since the study began."""

    def active(self, params: Params) -> Params:
        """`params`, less the keys whose conditions do not hold."""
        params = dict(params)
        for key, parents in self.conditions.items():
            if not all(k in params and params[k] in allowed for k, allowed in parents.items()):
                params.pop(key, None)
        return params

    def with_inferred(
        self, inferred: Mapping[str, Dimension], ranges: Mapping[str, Range]
    ) -> "Space":
        added = {key: each for key, each in inferred.items() if key not in self.fixed}
        for key in added.keys() & self.priors.keys():
            prior = {"prior": added[key].nearest(self.priors[key].value)}
            added[key] = added[key].model_copy(update=prior | {"spread": self.priors[key].spread})
        dimensions = added | self.dimensions | dict(ranges)
        return self.model_copy(update={"dimensions": dimensions, "changed": list(ranges)})

    def with_ties(self, params: Mapping[str, Value], fixed: Mapping[str, Value]) -> Params:
        """`params` and the tied keys. A key that is not searched has its value in `fixed`."""
        values = {**fixed, **params}
        tied = {key: values[leader] for key, leader in self.ties.items() if leader in values}
        return dict(params) | tied


def widened(known: Dimension | None, seen: Dimension) -> Dimension:
    """A dimension that holds both, as a range that depends on earlier values needs."""
    if isinstance(known, Choice) and isinstance(seen, Choice):
        choices = {repr(each): each for each in (*known.choices, *seen.choices)}
        return known if len(choices) == len(known.choices) else Choice(choices=[*choices.values()])
    if isinstance(known, Range) and isinstance(seen, Range) and known.whole == seen.whole:
        low, high = min(known.low, seen.low), max(known.high, seen.high)
        spacing = known.spacing if known.spacing == seen.spacing else "linear"
        if (low, high, spacing) == (known.low, known.high, known.spacing):
            return known
        return known.model_copy(update={"low": low, "high": high, "spacing": spacing})
    return known or seen
