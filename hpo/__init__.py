"""Hyperparameter search for one-shot recognition. The public names are those in `__all__`."""

from typing import TYPE_CHECKING, Any

from hpo.errors import StudyError
from oneshot.errors import InputError

if TYPE_CHECKING:
    from hpo.api import Winner, launch, winner

__all__ = ["InputError", "StudyError", "Winner", "launch", "winner"]


def __getattr__(name: str) -> Any:
    """Import Optuna only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'hpo' has no attribute {name!r}")
    from hpo import api

    return getattr(api, name)
