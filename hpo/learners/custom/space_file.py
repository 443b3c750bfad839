"""Reading the `[space]` and `[baseline]` of a study of a user's own code."""

import graphlib
from collections.abc import Collection, Mapping
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import checked, unknown_key
from hpo.study.space import Belief, Choice, Dimension, Params, Space, Value
from hpo.study.space_file import read_dimension, read_entries

DEFAULT_SPREAD = 0.2


def read_space(values: Mapping[str, Any], names: Collection[str], is_open: bool) -> Space:
    """The space in `values`. `names` are the keys of the file's own table, dots and all.

    An objective's space is open: it names its parameters as it runs, and the file only adds to it.
    """
    conditions, rest = dict[str, dict[str, Any]](), {}
    for name, value in values.items():
        key, when, parent = name.partition(".when.")
        if when and name not in names:
            conditions.setdefault(key, {})[parent] = value if isinstance(value, list) else [value]
        elif name.endswith(".when") and name not in names:
            raise InputError(f'space.{name} is a table: write it as when = {{ kind = ["sgd"] }}.')
        else:
            rest[name] = value
    entries, fixed = read_entries(rest, lambda n: n in names or "." not in n, lambda k: [k])
    fixed = {key: _plain(f"space.{key}", value) for key, value in fixed.items()}
    conditions = {key: parents for key, parents in conditions.items() if key not in fixed}
    if is_open and conditions:
        raise InputError(f"space.{min(conditions)}.when is for commands: an objective uses `if`.")
    dimensions: dict[str, Dimension] = {}
    priors, ties = {}, {}
    for key, entry in entries.items():
        entry = {"spread": DEFAULT_SPREAD} | entry if "prior" in entry else entry
        if "same_as" in entry and not is_open:
            ties[key] = str(entry["same_as"])
        elif is_open and entry.keys() == {"prior", "spread"}:
            belief = {"value": _plain(f"space.{key}.prior", entry["prior"])}
            priors[key] = checked(Belief, belief | {"spread": entry["spread"]}, f"space.{key}.")
        else:
            for choice in entry["choices"] if isinstance(entry.get("choices"), list) else ():
                _plain(f"A choice of space.{key}", choice)
            whole = all(type(entry.get(end, 0)) is int for end in ("low", "high"))
            dimensions[key] = read_dimension(key, entry, int if whole else float)
    if not dimensions and not is_open:
        raise InputError(
            "The study searches nothing: give [space] a range, like x = { low = 0.0, high = 1.0 }."
        )
    for leader in set(ties.values()) - {*dimensions, *fixed}:
        raise unknown_key(leader, [*dimensions, *fixed])
    return Space(
        dimensions=dimensions,
        ties=ties,
        conditions=_ordered(conditions, dimensions),
        fixed=fixed,
        priors=priors,
        open=is_open,
    )


def read_baseline(values: Mapping[str, Any], space: Space) -> Params:
    baseline = {key: _plain(f"baseline.{key}", value) for key, value in values.items()}
    for key, value in baseline.items():
        if key not in space.dimensions and not space.open:
            raise unknown_key(f"baseline.{key}", [f"baseline.{k}" for k in space.dimensions])
        if dimension := space.dimensions.get(key):
            if not dimension.holds(value) or dimension.nearest(value) != value:
                raise InputError(f"baseline.{key} is {value!r}, and its range is {dimension}.")
            baseline[key] = dimension.nearest(value)
    if space.open:
        return baseline
    needed = space.active(dict.fromkeys(space.dimensions) | baseline)
    if missing := [key for key in needed if key not in baseline]:
        raise InputError(f"baseline.{missing[0]} is missing: add it.")
    return needed


def _ordered(
    conditions: Mapping[str, dict[str, Any]], dimensions: Mapping[str, Dimension]
) -> dict[str, dict[str, list[Value]]]:
    """The conditions, checked, with each key after those that it depends on."""
    for key, parents in conditions.items():
        if key not in dimensions:
            raise InputError(f"space.{key} has `when` and nothing to search: give it a range.")
        for parent, allowed in parents.items():
            if (dimension := dimensions.get(parent)) is None:
                raise unknown_key(parent, dimensions)
            discrete = isinstance(dimension, Choice) or dimension.whole
            if not (discrete and allowed and all(map(dimension.holds, allowed))):
                raise InputError(
                    f"space.{key}.when wants {parent} among {allowed!r}, and {parent} takes "
                    f"{dimension}: list some of its choices or whole numbers."
                )
    try:
        order = list(graphlib.TopologicalSorter(conditions).static_order())
    except graphlib.CycleError as error:
        circle = ", ".join(error.args[1][1:])
        raise InputError(f"The `when` of {circle} goes round in a circle: remove one.") from None
    return {key: conditions[key] for key in order if key in conditions}


def _plain(where: str, value: object) -> Value:
    if not isinstance(value, bool | int | float | str | None) or "\0" in str(value):
        hint = "; for several, write { choices = [...] }" if where.startswith("space") else ""
        raise InputError(f"{where} is {value!r}: give one number, string or boolean{hint}.")
    return value
