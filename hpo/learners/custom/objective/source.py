"""An objective that is named by its file or module."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from hpo.errors import InputError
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
    file: Path
    module: str | None
    function: str
    arguments: Sequence[str]
    """The script's own."""

    def digest(self) -> str:
        try:
            return digest([self.file])
        except OSError as error:
            raise InputError(
                f"Cannot read {self.file} ({error.strerror}): it must be at that path on every "
                "machine that runs it."
            ) from None

    def load(self) -> object:
        """The objective. This runs the user's code, so only the trial's process calls it."""
        sys.path[:0] = self.search_path
        sys.argv = [str(self.file), *self.arguments]
        if self.module:
            module = importlib.import_module(self.module)
        else:
            name = f"{self.file.stem}_" if self.file.stem in sys.modules else self.file.stem
            found = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(self.file)))
            assert found and found.loader
            sys.modules[name] = module = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        return reduce(getattr, self.function.split("."), module)


def named_source(text: str, folder: Path, arguments: Sequence[str]) -> Source:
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
    return Source(text, name, [str(first)], file, None if is_file else place, function, arguments)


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
