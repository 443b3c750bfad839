"""The Python front. It shares `studies`, `models` and `arguments` with the command line."""

from importlib import import_module
from typing import Any

_MODULES = dict.fromkeys(("launch", "optimize", "winner"), "search")
_MODULES |= dict.fromkeys(("train", "evaluate"), "training")
_MODULES |= dict.fromkeys(("Sampler", "Pruner"), "plugins")
_MODULES |= dict.fromkeys(("Winner", "Result"), "results")  # stored pickles seek them here


def __getattr__(name: str) -> Any:
    """Import only what a name needs: evaluating a model takes no database."""
    if name not in _MODULES:
        raise AttributeError(f"module 'hpo.api' has no attribute {name!r}")
    return getattr(import_module(f"hpo.api.{_MODULES[name]}"), name)
