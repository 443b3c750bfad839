"""What a user may change in a study that has begun: the next config, and a range."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase

from hpo.errors import InputError
from hpo.files.toml import unknown_key
from hpo.study.space import Choice, Params, Range, Value
from hpo.study.space_file import read_dimension
from hpo.study.spec import StudySpec


def matching_keys(spec: StudySpec, pattern: str) -> list[str]:
    """A key of the space, or those that a pattern such as `*.momentum` names."""
    known = spec.space.dimensions
    if keys := [pattern] if pattern in known else [k for k in known if fnmatchcase(k, pattern)]:
        return keys
    if not known:
        raise InputError("The study has not met its parameters yet: wait for its first trial.")
    if pattern in {*spec.settings, *spec.space.fixed, *spec.space.ties}:
        raise InputError(f"The study does not search {pattern}: name a key of its space.")
    raise unknown_key(pattern, known)


def queued_params(spec: StudySpec, wanted: Params) -> Params:
    """`wanted` as the space has its keys and values, or an error that says what does not fit."""
    if spec.space.open and not spec.space.dimensions:
        return wanted
    pairs = ((key, value) for name, value in wanted.items() for key in matching_keys(spec, name))
    return {key: _value(spec, key, value) for key, value in pairs}


def completed(
    spec: StudySpec, wanted: Params, rest: Params, is_feasible: Callable[[Params], bool]
) -> Params:
    """A whole config, which has the values of `rest` where `wanted` has none."""
    params = spec.space.active(rest | wanted)
    if unused := [key for key in wanted if key not in params]:
        parents = ", ".join(spec.space.conditions[unused[0]])
        raise InputError(f"{unused[0]} is not used with this {parents}: set that too.")
    if not is_feasible(params):
        raise InputError("That config cannot be built, or is over the study's cap on cost.")
    return params


def changed_range(spec: StudySpec, key: str, low: float | None, high: float | None) -> Range:
    """The range of `key` with new ends. A prior that falls outside moves to the nearer one."""
    old = spec.space.dimensions[key]
    if isinstance(old, Choice):
        raise InputError(f"{key} has choices, which cannot change: name a key with a range.")
    ends = {"low": old.low if low is None else low, "high": old.high if high is None else high}
    if not all(map(math.isfinite, ends.values())):
        raise InputError(f"The ends of {key} must be finite numbers.")
    if old.whole:
        ends = {end: int(value) if value % 1 == 0 else value for end, value in ends.items()}
    entry = old.model_dump(exclude={"prior"} | (set() if old.stepped else {"step"})) | ends
    new = read_dimension(key, entry, int if old.whole else float)
    assert isinstance(new, Range)
    return new.model_copy(update={"prior": None if old.prior is None else new.nearest(old.prior)})


def _value(spec: StudySpec, key: str, value: Value) -> Value:
    dimension = spec.space.dimensions[key]
    if isinstance(dimension, Choice):
        same = [dimension.nearest(value)] if dimension.holds(value) else []
        same += [each for each in dimension.choices if str(each) == str(value)]
        if not same:
            raise InputError(f"{key} is {value!r}: use one of {dimension}.")
        return same[0]
    if not isinstance(value, int | float) or isinstance(value, bool) or math.isnan(value):
        raise InputError(f"{key} is {value!r}: give a number from {dimension}.")
    if not dimension.holds(value):
        raise InputError(
            f"{key} is {value!r}, outside the study's range of {dimension}: "
            "give a value in it, or widen it first with `hpo range`."
        )
    nearest = dimension.nearest(value)
    assert isinstance(nearest, int | float)
    if not math.isclose(nearest, value):
        raise InputError(f"{key} is {value!r}, between the values of {dimension}: use {nearest}.")
    return nearest
