"""Hyperparameter search for one-shot recognition. The public names are those in `__all__`."""

from typing import TYPE_CHECKING, Any

from hpo.errors import InputError, StudyError

if TYPE_CHECKING:
    from hpo.api import Winner, evaluate, launch, train, winner

__all__ = ["InputError", "StudyError", "Winner", "evaluate", "launch", "train", "winner"]


def __getattr__(name: str) -> Any:
    """Import Optuna only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'hpo' has no attribute {name!r}")
    from hpo import api

    return getattr(api, name)
