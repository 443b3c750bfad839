"""Reading the `[space]` of a study file."""

import fnmatch
import math
from collections.abc import Callable, Mapping
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import checked, flatten, unknown_key
from hpo.study.space import Choice, Dimension, Params, Range, Space

FIELDS = {*Range.model_fields, *Choice.model_fields, "same_as"}


def read_entries(
    values: Mapping[str, Any], is_value: Callable[[str], bool], keys_of: Callable[[str], list[str]]
) -> tuple[dict[str, dict[str, Any]], Params]:
    """Each searched key's fields, and each fixed key's value. Later entries override earlier ones.

    A dotted name is a plain value's if `is_value`. `keys_of` gives the keys that a name stands for.
    """
    entries, fixed = dict[str, dict[str, Any]](), Params()
    for name, value in values.items():
        pattern, _, field = name.rpartition(".")
        if is_value(name):
            fixed |= dict.fromkeys(keys_of(name), value)
            entries = {key: entry for key, entry in entries.items() if key not in fixed}
        elif field not in FIELDS:
            raise unknown_key(f"space.{name}", [f"space.{pattern}.{known}" for known in FIELDS])
        else:
            for key in keys_of(pattern):
                fixed.pop(key, None)
                entry = entries.setdefault(key, {})
                if len({_kind([field]), _kind(entry)} - {None}) > 1:
                    entry.clear()
                entry[field] = value
    return entries, fixed


def read_space(table: Mapping[str, Any], defaults: Params) -> tuple[Space, Params]:
    """The space, and the values that the table fixes. `defaults` has every key that there is."""

    def keys_of(pattern: str) -> list[str]:
        if keys := fnmatch.filter(defaults, pattern):  # such as *.momentum
            return keys
        raise unknown_key(pattern, defaults)

    def is_value(name: str) -> bool:
        pattern, _, field = name.rpartition(".")
        of_key = field in FIELDS or fnmatch.filter(defaults, pattern)
        return bool(fnmatch.filter(defaults, name)) or not of_key

    entries, fixed = read_entries(flatten(table), is_value, keys_of)
    ties = {key: str(entry["same_as"]) for key, entry in entries.items() if "same_as" in entry}
    for key, leader in ties.items():
        if leader not in defaults:
            raise unknown_key(leader, defaults)
        if leader in ties:
            raise InputError(
                f"space.{key} follows {leader}, which is itself tied: name a free key."
            )
    dimensions = {
        key: read_dimension(key, entries[key], type(defaults[key]))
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


def read_dimension(key: str, entry: dict[str, Any], kind: type) -> Dimension:
    dimension: Dimension
    if "choices" in entry:
        dimension = checked(Choice, entry, f"space.{key}.")
        if len(set(map(repr, dimension.choices))) < max(2, len(dimension.choices)):
            raise InputError(
                f"space.{key} needs two or more different choices: add one, or fix it."
            )
    else:
        dimension = _range(key, entry, kind)
    prior = dimension.prior
    if prior is not None and (dimension.spread is None or dimension.nearest(prior) != prior):
        raise InputError(f"space.{key}.prior must be a value of the range, and needs a spread.")
    return dimension


def _range(key: str, entry: dict[str, Any], kind: type) -> Range:
    if kind not in (int, float):
        raise InputError(f"space.{key} is not a number: give it choices = [...].")
    for field in ("low", "high", "prior", "step"):
        if field in entry and type(entry[field]) not in (int, kind):
            wanted = "a whole number" if kind is int else "a number"
            raise InputError(f"space.{key}.{field} is {entry[field]!r}: it should be {wanted}.")
    span = checked(Range, entry, f"space.{key}.")
    numbers = {field: kind(entry[field]) for field in entry.keys() & {"low", "high", "step"}}
    span = span.model_copy(update=numbers)
    if span.low > span.high:
        raise InputError(f"space.{key} is reversed, from {span.low} to {span.high}: swap the ends.")
    if span.low == span.high:
        raise InputError(
            f"space.{key} is empty: widen it, or fix it with space.{key} = {span.low}."
        )
    steps = (span.high - span.low) / span.step
    if "step" in entry and not math.isclose(steps, round(steps)):
        raise InputError(f"space.{key}.step must lead from low to high in whole steps.")
    dense_end = {"linear": 1.0, "log": span.low, "log_from_high": 0.0}[span.spacing]
    if dense_end + span.knee <= 0:
        raise InputError(
            f"space.{key} has a log spacing that reaches zero: give it a knee above 0."
        )
    return span
