"""Where an objective comes from: a file, a module, or a function that is sent as it is."""

import hashlib
import importlib
import importlib.util
import inspect
import io
import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from hpo.errors import InputError
from hpo.learners.custom import module_state
from hpo.learners.custom.base import digest

Objective = Callable[[Any], Any]
LOADING = "HPO_LOADING"
"""Set while an objective's file is imported, so that the file cannot start workers of its own."""


@dataclass(frozen=True)
class Source:
    label: str
    study_name: str
    """The default name for a study of it."""
    search_path: list[str]
    file: Path | None
    module: str | None = None
    function: str = ""
    pickled: bytes | None = None
    """It goes from the launcher to its workers, and is never stored."""
    state: bytes = b""
    cells: dict[str, Any] = field(default_factory=dict)
    """The text of a notebook's cells, which are no files, for tracebacks."""

    def digest(self) -> str:
        try:
            return digest([self.file or self.study_name.encode()])
        except OSError as error:
            raise InputError(
                f"Cannot read {self.file} ({error.strerror}): it must be at that path on every "
                "machine that runs it."
            ) from None

    def load(self) -> object:
        """The objective. This runs the user's code, so only the trial's process calls it."""
        sys.path[:0] = self.search_path
        linecache.cache.update(self.cells)
        if self.pickled:
            objective = pickle.loads(self.pickled)
            module_state.restore(pickle.loads(self.state))
            return objective
        sys.argv = [str(self.file)]
        if self.module:
            module = importlib.import_module(self.module)
        else:
            assert self.file
            name = f"{self.file.stem}_" if self.file.stem in sys.modules else self.file.stem
            found = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(self.file)))
            assert found and found.loader
            sys.modules[name] = module = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        return reduce(getattr, self.function.split("."), module)


def named_source(text: str, folder: Path) -> Source:
    """The source `FILE.py:FUNCTION` or `MODULE:FUNCTION`, from `folder`. Nothing of it is run."""
    place, _, function = text.rpartition(":")
    if not place or not all(map(str.isidentifier, function.split("."))):
        raise InputError(f"{text} names no function: write it as {place or text}:objective.")
    is_file = place.endswith(".py") or not all(map(str.isidentifier, place.split(".")))
    file = (folder / Path(place).expanduser()).resolve() if is_file else _module_file(place, folder)
    if not file.is_file():
        raise InputError(f"There is no file {folder / place}: check the path before the colon.")
    name = (file.stem if is_file else place) + ("" if function == "objective" else f"-{function}")
    first = file.parent if is_file else folder.resolve()
    return Source(text, name, [str(first)], file, None if is_file else place, function)


def function_source(objective: Objective) -> Source:
    """A function's source, named after what it is made of, so that no other resumes its study."""
    if not callable(objective):
        raise InputError(f"The objective is {objective!r}: give a function of one trial.")
    name = getattr(objective, "__name__", type(objective).__name__).strip("<>")
    try:
        (pickler := _Pickler(pickled := io.BytesIO())).dump(objective)
        state = module_state.gather(pickler.modules)
        pickled_state = cloudpickle.dumps(state)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The objective cannot be sent to a worker ({error}): make that object inside it."
        ) from None
    file = None
    with suppress(TypeError, OSError):
        found = Path(inspect.getfile(objective))
        file = found.resolve() if found.is_file() else None
    _Hasher(contents := io.BytesIO()).dump((objective, state))
    cells = {name: each for name, each in linecache.cache.items() if each[1:2] == (None,)}
    path = [os.path.abspath(each) for each in sys.path]  # noqa: PTH100
    return Source(
        name,
        f"{name}-{digest([contents.getvalue()])[:6]}",
        path,
        file,
        pickled=pickled.getvalue(),
        state=pickled_state,
        cells=cells,
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: list[ModuleType] = []
        """The user's own, which the trial's process will import."""

    def reducer_override(self, value: object) -> object:
        if (module := module_state.own_module(value)) and (value is module or _is_named(value)):
            self.modules.append(module)
        if isinstance(value, CodeType):  # cloudpickle drops its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _Hasher(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles without what differs between two runs of one script: ids, lines and sets' order."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, type) and value.__module__ == "__main__":
            members = vars(value).items()
            return value.__name__, [(k, v.__code__) for k, v in members if inspect.isfunction(v)]
        if inspect.isfunction(value) and _is_named(value):  # or an edit would not show
            return value.__qualname__, value.__code__
        if hasattr(type(value), "__dlpack__"):  # a tensor's own pickle holds its address
            with suppress(BufferError, RuntimeError, TypeError):
                return hashlib.sha256(np.from_dlpack(value).tobytes()).digest()  # type: ignore[arg-type]
        return None


def _is_named(value: Any) -> bool:
    """Whether a function or class is pickled by its name alone."""
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    return getattr(module, value.__qualname__, None) is value


def _module_file(module: str, folder: Path) -> Path:
    """The file that `import` would find, without running its packages' code."""
    path: list[str] | None = [str(folder.resolve()), *sys.path]
    for depth, part in enumerate(module.split(".")):
        found = importlib.machinery.PathFinder.find_spec(part, path)
        found = found or (None if depth else importlib.util.find_spec(part))
        if found is None:
            raise InputError(
                f"There is no module {module!r} here: check its name, or give FILE.py."
            )
        path = list(found.submodule_search_locations or [])
    assert found
    return Path(found.origin or module)
