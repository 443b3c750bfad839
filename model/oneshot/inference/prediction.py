"""Using a model: embedding, comparing and classifying pictures."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor

from oneshot.data.images.pictures import Picture, as_picture, canvas
from oneshot.data.images.support import support_files
from oneshot.data.preprocess import prepare
from oneshot.errors import InputError
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.nn.devices import find_device

# Every batch is filled to this size. Kernels round differently at different sizes, and an answer
# must not depend on how many other queries there are.
BATCH = 16

Pictures = Picture | Iterable[Picture]
Support = str | os.PathLike[str] | Mapping[str, Pictures]


@dataclass(frozen=True)
class Comparison:
    probability: float
    same: bool


@dataclass(frozen=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True)
class Answer:
    label: str | None
    """None for a query that was rejected as unknown."""
    probability: float
    """Of the best candidate, given that the query is of one of the support's classes."""
    candidates: list[Candidate]


class Predictor:
    """A trained model. A picture is a path, a PIL image or a NumPy array."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def embed(self, pictures: Pictures) -> NDArray[np.float32]:
        """One row for each picture."""
        batches = [_embed(self._model, batch) for batch in _batches(pictures)]
        return torch.cat(batches).numpy(force=True) if batches else np.empty((0, 0), np.float32)

    def compare(self, a: Picture, b: Picture) -> Comparison:
        """The probability that two pictures show one class, if that was as likely as not."""
        first, second = (_embed(self._model, [picture]) for picture in (a, b))
        logit = self._model.calibration.logits(self._model.scorer.compare(first, second).double())
        return Comparison(logit.sigmoid().item(), logit.item() > 0)

    def gallery(self, support: Support) -> "Gallery":
        """Embed a folder of `LABEL.png` or `LABEL/*.png`, or a mapping from label to pictures."""
        classes = support if isinstance(support, Mapping) else support_files(Path(support))
        return Gallery(self._model, classes)

    def classify(
        self, queries: Pictures, support: Support, top: int = 3, reject: bool = False
    ) -> list[Answer]:
        """For more queries against the same support later, keep a `gallery` instead."""
        return self.gallery(support).classify(queries, top, reject)


class Gallery:
    """A support that has been embedded."""

    def __init__(self, model: Model, classes: Mapping[str, Pictures]) -> None:
        examples = {label: _listed(pictures) for label, pictures in classes.items()}
        if not examples or not all(examples.values()):
            raise InputError("The support has no class, or one with no picture: give each one.")
        self.labels = list(examples)
        self._model = model
        pictures = (picture for each in examples.values() for picture in each)
        self._support = torch.cat([_embed(model, batch) for batch in _batches(pictures)])
        self._counts = np.array([len(each) for each in examples.values()])

    def classify(self, queries: Pictures, top: int = 3, reject: bool = False) -> list[Answer]:
        """An answer for each query, in order, with its `top` candidates."""
        if top < 1:
            raise InputError(f"top is {top}: ask for one candidate or more.")
        answers = []
        for batch in _batches(queries):
            scores = self._model.scorer.compare(_embed(self._model, batch), self._support)
            answers += [self._answer(row, top, reject) for row in scores.double().numpy(force=True)]
        return answers

    def _answer(self, scores: NDArray[np.float64], top: int, reject: bool) -> Answer:
        calibration = self._model.calibration
        if not np.isfinite(scores).all():
            return Answer(None, 0.0, [])
        # A class is an even mixture of its examples, so having more of them is no advantage.
        likelihood = np.exp(abs(calibration.sharpness) * (scores - scores.max()))
        mixed = np.add.reduceat(likelihood, self._counts.cumsum() - self._counts) / self._counts
        total, order = math.fsum(mixed), np.argsort(-mixed, kind="stable")[:top]
        candidates = [Candidate(self.labels[each], float(mixed[each] / total)) for each in order]
        unknown = reject and scores.max() < calibration.reject_below
        return Answer(
            None if unknown else candidates[0].label, candidates[0].probability, candidates
        )


def load(model: str | os.PathLike[str], device: str | None = None) -> Predictor:
    """The model in a folder that `hpo train` wrote, on `device`, the first GPU or the CPU."""
    return Predictor(load_model(Path(model), find_device(device)))


def _listed(pictures: Pictures) -> list[Picture]:
    one = isinstance(pictures, str | os.PathLike | PIL.Image.Image | np.ndarray)
    return [pictures] if one else list(pictures)  # type: ignore[list-item, arg-type]


def _batches(pictures: Pictures) -> list[list[Picture]]:
    listed = _listed(pictures)
    return [listed[start : start + BATCH] for start in range(0, len(listed), BATCH)]


def _embed(model: Model, pictures: list[Picture]) -> Tensor:
    options = model.config.image
    images = torch.zeros(BATCH, options.channels, options.size, options.size, dtype=torch.uint8)
    for position, picture in enumerate(pictures):
        images[position] = prepare(
            torch.from_numpy(canvas(as_picture(picture), options))[None], options
        )
    return model.scorer.embed(images)[: len(pictures)]
