"""One-shot image recognition with a twin network. The public names are those in `__all__`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oneshot.errors import InputError

if TYPE_CHECKING:
    from oneshot.inference.gallery_file import GalleryFile
    from oneshot.inference.prediction import Answer, Candidate, Comparison, Gallery, Predictor, load
    from oneshot.training.run import train

__all__ = [
    "Answer",
    "Candidate",
    "Comparison",
    "Gallery",
    "GalleryFile",
    "InputError",
    "Predictor",
    "load",
    "train",
]
_MODULES = {"GalleryFile": "inference.gallery_file", "train": "training.run"}


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'oneshot' has no attribute {name!r}")
    return getattr(import_module(f"oneshot.{_MODULES.get(name, 'inference.prediction')}"), name)
