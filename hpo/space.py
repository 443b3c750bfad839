"""The search space: which keys of the config vary, and over what."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import Field

from oneshot.config import Config
from oneshot.errors import InputError
from oneshot.tables import Section, checked, flatten, unknown_key

Value = bool | int | float | str
Params = dict[str, Value]

# Trials are compared with each other, so these cannot differ between them.
SHARED = (
    "recipe",
    "data.*",
    "validation.*",
    "training.epochs",
    "training.seed",
    "training.capture",
    "scoring.*",
)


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


Dimension = Range | Choice
_FIELDS = {*Range.model_fields, *Choice.model_fields, "same_as"}


class Space(Section):
    dimensions: dict[str, Dimension]
    ties: dict[str, str]
    """Keys that take the value of another key."""

    def changes(self, params: Mapping[str, Value], config: Config) -> dict[str, Any]:
        """What `params` change in `config`, tied keys included."""
        values = config.flat() | dict(params) if self.ties else {}
        return dict(params) | {key: values[leader] for key, leader in self.ties.items()}


def read_space(table: Mapping[str, Any], config: Config) -> tuple[Space, dict[str, Value]]:
    """A study file's `[space]`, and the values that it fixes.

    A key may be a pattern such as `*.momentum`. Later entries override earlier ones.
    """
    defaults = config.flat()
    entries: dict[str, dict[str, Any]] = {}
    fixed: dict[str, Value] = {}
    for name, value in flatten(table).items():
        pattern, _, field = name.rpartition(".")
        if keys := [key for key in defaults if fnmatchcase(key, name)]:
            fixed |= dict.fromkeys(keys, value)
            entries = {key: entry for key, entry in entries.items() if key not in keys}
            continue
        keys = [key for key in defaults if fnmatchcase(key, pattern)]
        if not keys:
            raise unknown_key(pattern if field in _FIELDS else name, defaults)
        if field not in _FIELDS:
            raise unknown_key(f"space.{name}", [f"space.{pattern}.{known}" for known in _FIELDS])
        for key in keys:
            fixed.pop(key, None)
            entry = entries.setdefault(key, {})
            if len({_kind([field]), _kind(entry)} - {None}) > 1:
                entry.clear()
            entry[field] = value
    for key in entries:
        if any(fnmatchcase(key, shared) for shared in SHARED):
            raise InputError(f"{key} must be the same for every trial: move it out of [space].")
    ties = {key: str(entry["same_as"]) for key, entry in entries.items() if "same_as" in entry}
    for key, leader in ties.items():
        if leader not in defaults:
            raise unknown_key(leader, defaults)
        if leader in ties:
            raise InputError(
                f"space.{key} follows {leader}, which is itself tied: name a free key."
            )
    dimensions = {
        key: _dimension(key, entries[key], config)
        for key in defaults
        if key in entries and key not in ties
    }
    if not dimensions:
        raise InputError(
            "The study searches nothing: give [space] a range, as `hpo studies demo` shows."
        )
    return Space(dimensions=dimensions, ties=ties), fixed


def _kind(fields: Any) -> str | None:
    kinds = {"same_as": "tie", "choices": "choice", "low": "range", "high": "range"}
    return next((kinds[field] for field in fields if field in kinds), None)


def _dimension(key: str, entry: dict[str, Any], config: Config) -> Dimension:
    dimension: Dimension
    if "choices" in entry:
        dimension = checked(Choice, entry, f"space.{key}.")
        if len(set(dimension.choices)) < max(2, len(dimension.choices)):
            raise InputError(
                f"space.{key} needs two or more different choices: add one, or fix it."
            )
        values = dimension.choices
    else:
        dimension = _range(key, entry, type(config.flat()[key]))
        values = [dimension.low, dimension.high]
    for value in values:
        config.replace({key: value})
    prior = dimension.prior
    if prior is not None and (dimension.spread is None or dimension.nearest(prior) != prior):
        raise InputError(f"space.{key}.prior must be a value of the range, and needs a spread.")
    return dimension


def _range(key: str, entry: dict[str, Any], kind: type) -> Range:
    if kind not in (int, float):
        raise InputError(f"space.{key} is not a number: give it choices = [...].")
    for field in ("low", "high", "prior"):
        if field in entry and type(entry[field]) not in (int, kind):
            wanted = "a whole number" if kind is int else "a number"
            raise InputError(f"space.{key}.{field} is {entry[field]!r}: it should be {wanted}.")
    span = checked(Range, entry, f"space.{key}.")
    span = span.model_copy(update={"low": kind(span.low), "high": kind(span.high)})
    if span.low > span.high:
        raise InputError(f"space.{key} is reversed, from {span.low} to {span.high}: swap the ends.")
    if span.low == span.high:
        raise InputError(
            f"space.{key} is empty: widen it, or fix it with space.{key} = {span.low}."
        )
    if "step" in entry and not (span.whole and (span.high - span.low) % span.step == 0):
        raise InputError(f"space.{key}.step must be for whole numbers and lead from low to high.")
    dense_end = {"linear": 1.0, "log": span.low, "log_from_high": 0.0}[span.spacing]
    if dense_end + span.knee <= 0:
        raise InputError(
            f"space.{key} has a log spacing that reaches zero: give it a knee above 0."
        )
    return span
