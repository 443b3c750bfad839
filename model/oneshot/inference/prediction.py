"""Using a model from Python: embedding, comparing and classifying pictures."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from oneshot.data.images.pictures import Picture
from oneshot.errors import InputError
from oneshot.inference.classifier import Answer, Candidate, Classifier
from oneshot.inference.embedding import embed_examples
from oneshot.inference.examples import Labelled, Pictures, Reader, unlabelled
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.metrics.scoring import compare_many
from oneshot.metrics.thresholds import pair_threshold
from oneshot.nn.devices import find_device

__all__ = ["Answer", "Candidate", "Comparison", "Gallery", "Predictor", "load"]


@dataclass(frozen=True)
class Comparison:
    probability: float
    same: bool


class Predictor:
    """A trained model. A picture is a path, a PIL image or a NumPy array."""

    def __init__(self, model: Model) -> None:
        self._model, self._thresholds = model, dict[float, float]()

    def embed(self, pictures: Pictures) -> NDArray[np.float32]:
        """One row for each picture."""
        rows = [each.embeddings for each in embed_examples(self._model, unlabelled(pictures), [])]
        return torch.cat(rows).numpy(force=True) if rows else np.empty((0, 0), np.float32)

    def score(self, a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
        """`compare`'s probability for every pair of rows that `embed` gave: `[len(a), len(b)]`."""
        model, rows = self._model, [np.atleast_2d(np.array(each, np.float32)) for each in (a, b)]
        if wrong := [each.shape for each in rows if each.shape[1:] != (model.width,)]:
            raise InputError(
                f"An array of shape {wrong[0]} is not this model's embeddings, which have "
                f"{model.width} columns: give rows from its `embed`."
            )
        first, second = (torch.from_numpy(each).to(model.device.target) for each in rows)
        return model.calibration.logits(compare_many(model.scorer, first, second)).sigmoid().numpy()

    def compare(self, a: Picture, b: Picture, false_accepts: float | None = None) -> Comparison:
        """The probability that two pictures show one class, if that was as likely as not.

        With `false_accepts`, about that share of different pairs are called the same, or fewer.
        """
        model = self._model
        (batch,) = embed_examples(model, unlabelled([a, b]), [])
        if false_accepts is not None and false_accepts not in self._thresholds:
            found = pair_threshold(model.scorer, model.cohort, batch.embeddings, false_accepts)
            self._thresholds[false_accepts] = found
        if any(batch.blank):
            return Comparison(0.0, False)
        score = model.scorer.compare(*batch.embeddings.split(1)).double()
        logit = model.calibration.logits(score)
        same = logit > 0 if false_accepts is None else score > self._thresholds[false_accepts]
        return Comparison(logit.sigmoid().item(), bool(same))

    def gallery(self, support: Labelled) -> "Gallery":
        """Embed labelled images or a mapping from label to pictures, or read a gallery's file."""
        return Gallery(self._model, support)

    def classify(
        self,
        queries: Pictures,
        support: Labelled,
        top: int = 3,
        reject: bool = False,
        false_accepts: float | None = None,
    ) -> list[Answer]:
        """An answer for each query. For more queries later, keep a `gallery` instead."""
        return self.gallery(support).classify(queries, top, reject, false_accepts)


class Gallery:
    """A support that has been embedded."""

    def __init__(self, model: Model, classes: Labelled) -> None:
        self._classifier = Classifier.of(model, classes, reader := Reader())
        self.labels = self._classifier.labels
        reader.tell(lambda note: warnings.warn(note, stacklevel=5))

    def classify(
        self,
        queries: Pictures,
        top: int = 3,
        reject: bool = False,
        false_accepts: float | None = None,
    ) -> list[Answer]:
        """An answer for each query, in order, with its `top` candidates.

        With `false_accepts`, about that share of queries of other classes get a label, or fewer.
        """
        threshold = self._classifier.threshold(reject, false_accepts)
        return [a for _, a in self._classifier.answers(unlabelled(queries), [], top, threshold)]


def load(model: str | os.PathLike[str], device: str | None = None) -> Predictor:
    """A folder that `hpo train` wrote, or "pretrained", on `device`, the first GPU or the CPU."""
    return Predictor(load_model(Path(model), find_device(device)))
