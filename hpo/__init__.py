"""A hyperparameter search service. The public names are those in `__all__`."""

from typing import TYPE_CHECKING, Any

from hpo.errors import InputError, StudyError

if TYPE_CHECKING:
    from hpo.api.plugins import Pruner, Sampler
    from hpo.api.results import Result, Winner
    from hpo.api.search import launch, optimize, winner
    from hpo.api.training import evaluate, train

__all__ = [
    "InputError",
    "Pruner",
    "Result",
    "Sampler",
    "StudyError",
    "Winner",
    "evaluate",
    "launch",
    "optimize",
    "train",
    "winner",
]


def __getattr__(name: str) -> Any:
    """Import Optuna only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'hpo' has no attribute {name!r}")
    from hpo import api

    return getattr(api, name)
