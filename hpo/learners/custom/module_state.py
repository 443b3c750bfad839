"""What a script has set in its own modules, as with `config.RATE = 0.1`.

A pickle only names a module, and the trial's process imports it afresh. So the plain data in the
user's modules travels beside the objective.
"""

import argparse
import importlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import is_dataclass
from pathlib import Path, PurePath
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

State = dict[str, dict[str, Any]]

_SCALARS = bool, int, float, str, bytes, type(None), PurePath, np.generic, np.ndarray
_LIBRARIES = sysconfig.get_path("stdlib"), str(Path(__file__).parents[2])
_DEPTH = 8


def own_module(value: object) -> ModuleType | None:
    """The user's module that `value` is, or that defines it."""
    if inspect.isfunction(value) or isinstance(value, type):
        value = sys.modules.get(value.__module__)
    if not isinstance(value, ModuleType) or value.__name__ == "__main__":
        return None
    file = vars(value).get("__file__") or ""
    return None if not file or file.startswith(_LIBRARIES) or "-packages" in file else value


def gather(modules: Iterable[ModuleType]) -> State:
    """The plain data of `modules`, and of the user's other modules that they use."""
    state, waiting = State(), list(modules)
    while waiting:
        if (module := waiting.pop()).__name__ not in state:
            values = {key: v for key, v in vars(module).items() if not key.startswith("__")}
            state[module.__name__] = {key: v for key, v in values.items() if _is_plain(v, _DEPTH)}
            waiting += filter(None, map(own_module, values.values()))
    return dict(sorted(state.items()))


def restore(state: State) -> None:
    for name, values in state.items():
        module = importlib.import_module(name)
        for key, value in values.items():
            old = vars(module).get(key)
            # In place where it can be, since functions and other modules may hold the old one.
            if type(old) is type(value) and (contents := _contents(old)) is not None:
                contents.clear()
                contents.update(_contents(value) or {})
            else:
                setattr(module, key, value)


def _contents(value: object) -> dict[Any, Any] | None:
    if isinstance(value, argparse.Namespace | SimpleNamespace) or is_dataclass(type(value)):
        return getattr(value, "__dict__", None)
    return value if type(value) is dict else None


def _is_plain(value: object, depth: int) -> bool:
    if isinstance(value, _SCALARS):
        return True
    if (contents := _contents(value)) is not None:
        value = list(contents.items())
    if depth and isinstance(value, list | tuple | set):
        return all(_is_plain(each, depth - 1) for each in value)
    return False
