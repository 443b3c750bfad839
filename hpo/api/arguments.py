"""Flags and keyword arguments, as the keys and values that a file would give."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from optuna.study import StudyDirection

from hpo.errors import InputError
from hpo.files.toml import flatten
from hpo.study.spec import LIMITS

FLAGS = {key: f"search.{key}" for key in (*LIMITS, "seed")}
FLAGS |= {"labels": "data.labels", "encoder": "space.encoder.name", "also": "search.also"}
FLAGS |= {"same_classes": "data.same_classes"}
"""The key that each flag sets, where that has another name."""

PathLike = str | os.PathLike[str]


def path_of(path: PathLike | None) -> Path | None:
    return Path(path).expanduser() if path else None


def overrides_of(settings: Mapping[str, Any] | None, **flags: Any) -> dict[str, Any]:
    """`settings` by dotted key, with the key of each flag that was given."""
    given = {flag: value for flag, value in flags.items() if value is not None}
    if not isinstance(settings or {}, Mapping):
        raise InputError(f"settings is {settings!r}: give a dict, such as {{'search.keep': 0.5}}.")
    if not given.pop("images", None) and (
        needy := given.keys() & {"labels", "encoder", "same_classes"}
    ):
        raise InputError(
            f"--{needy.pop().replace('_', '-')} is for your own images: give --images."
        )
    every = flatten(settings or {}) | {FLAGS.get(flag, flag): v for flag, v in given.items()}
    return {key: as_in_a_file(value) for key, value in every.items()}


def as_in_a_file(value: Any) -> Any:
    """A value from Python, such as a tuple or a NumPy number, as TOML would have given it."""
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(as_in_a_file, value))
    if isinstance(value, StudyDirection):
        return value.name.lower()
    return value.item() if isinstance(value, np.generic) else value
