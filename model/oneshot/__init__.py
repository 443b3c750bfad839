"""One-shot image recognition with a twin network. The public names are those in `__all__`."""

from typing import TYPE_CHECKING, Any

from oneshot.errors import InputError

if TYPE_CHECKING:
    from oneshot.inference.prediction import Answer, Candidate, Comparison, Gallery, Predictor, load

__all__ = ["Answer", "Candidate", "Comparison", "Gallery", "InputError", "Predictor", "load"]


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'oneshot' has no attribute {name!r}")
    from oneshot.inference import prediction

    return getattr(prediction, name)
