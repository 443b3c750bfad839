"""Using a model from Python: embedding, comparing and classifying pictures."""

import os
import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.nn import functional

from oneshot.data.images.pictures import Picture
from oneshot.errors import InputError
from oneshot.inference.classifier import Answer, Candidate, Classifier, Rule
from oneshot.inference.embedding import embed_examples
from oneshot.inference.examples import Labelled, Pictures, Reader, unlabelled
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.inference.verifier import NO_EVIDENCE, Comparison, Verifier
from oneshot.metrics.heads import EXTRAS
from oneshot.nn.devices import find_device

__all__ = ["Answer", "Candidate", "Comparison", "Gallery", "Predictor", "load"]


class Predictor:
    """A trained model. A picture is a path, a PIL image or a NumPy array."""

    def __init__(self, model: Model) -> None:
        self._model, self._verifier = model, Verifier(model)

    def embed(self, pictures: Pictures) -> NDArray[np.float32]:
        """One row for each picture."""
        rows = [each.embeddings for each in embed_examples(self._model, unlabelled(pictures), [])]
        return torch.cat(rows).numpy() if rows else np.empty((0, 0), np.float32)

    def score(self, a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
        """`compare`'s probability for every pair of rows that `embed` gave: `[len(a), len(b)]`.

        It is NaN for a row unlike the validation images'. `compare` sees the pictures too, so it
        alone knows a photograph that a whitened model of drawings embeds like any drawing.
        """
        model, rows = self._model, [np.atleast_2d(np.array(each, np.float32)) for each in (a, b)]
        if wrong := [each.shape for each in rows if each.shape[1:] != (model.width,)]:
            raise InputError(
                f"An array of shape {wrong[0]} is not this model's embeddings, which have "
                f"{model.width} columns: give rows from its `embed`."
            )
        if model.summary is None:
            raise InputError(f"{NO_EVIDENCE}: use the rows' cosine, or a gallery's `compare`.")
        first, second = (functional.pad(torch.from_numpy(each), (0, EXTRAS)) for each in rows)
        known = model.is_calibrated_for(first)[:, None] & model.is_calibrated_for(second)
        probabilities = model.calibration.logits(model.head.pairs(first, second)).sigmoid()
        return probabilities.where(known, torch.nan).numpy()

    def compare(
        self,
        a: Picture,
        b: Picture,
        false_accepts: float | None = None,
        threshold: float | None = None,
        support: Labelled | None = None,
    ) -> Comparison:
        """The probability that two pictures show one class, if that was as likely as not.

        With `false_accepts`, about that share of different pairs are called the same, or fewer.
        """
        judge = self._verifier if support is None else self.gallery(support)
        return judge.compare(a, b, false_accepts, threshold)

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
        threshold: float | None = None,
        strangers: Labelled | None = None,
    ) -> list[Answer]:
        """An answer for each query. For more queries later, keep a `gallery` instead."""
        return self.gallery(support).classify(
            queries, top, reject, false_accepts, threshold, strangers
        )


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
        threshold: float | None = None,
        strangers: Labelled | None = None,
    ) -> list[Answer]:
        """An answer for each query, in order, with its `top` candidates.

        With `false_accepts`, about that share of queries of other classes get a label, or fewer.
        """
        rule, reader = Rule(reject, false_accepts, threshold, strangers), Reader()
        least = self._classifier.threshold(rule, reader)
        reader.tell(lambda note: warnings.warn(note, stacklevel=4))
        return [a for _, a in self._classifier.answers(unlabelled(queries), [], top, least)]

    def compare(
        self,
        a: Picture,
        b: Picture,
        false_accepts: float | None = None,
        threshold: float | None = None,
    ) -> Comparison:
        """As `Predictor.compare`, calibrated on this support. The pictures may be of any class."""
        verifier = Verifier(self._classifier.model, self._classifier.judge)
        return verifier.compare(a, b, false_accepts, threshold)


def load(model: str | os.PathLike[str], device: str | None = None) -> Predictor:
    """A model's folder, or "pretrained", on `device`, or else the emptiest GPU or the CPU."""
    return Predictor(load_model(Path(model), find_device(device)))
