"""What is wrong with a gallery, and what each rate of false accepts would cost, by itself alone."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.errors import InputError
from oneshot.evaluation.baselines import Neighbour
from oneshot.evaluation.suites import PERCENTS, SHOWN_CLASSES
from oneshot.inference.classifier import Classifier, support_of
from oneshot.inference.gallery_file import GalleryFile
from oneshot.inference.judge import Judge
from oneshot.inference.model import Model
from oneshot.inference.pretrained import CALIBRATION
from oneshot.metrics.heads import OwnHead
from oneshot.metrics.teaching import Lesson, left_out, misfiled, teach
from oneshot.nn.devices import HOST
from oneshot.nn.head import SHARPNESS

AT_ONCE = 2000


class _Cosine(Neighbour):
    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        """On the scale of a frozen encoder's own head, which this is."""
        return 2 * SHARPNESS * (functional.normalize(queries) @ functional.normalize(support).T - 1)


def check_gallery(gallery: GalleryFile, model: Model | None) -> dict[str, Any]:
    """With no `model`, the cosine stands in for its own head, and it has no cohort."""
    model = model and gallery.embedder(model)
    enrolled = gallery.enrolled(model.identity if model else None)
    labels, support = list(enrolled.counts), support_of(enrolled)
    if model:
        judge = Classifier(model, enrolled).judge
    else:
        own = OwnHead(_Cosine(), CALIBRATION, torch.device(HOST))
        lesson = Lesson.from_bytes(enrolled.lesson) if enrolled.lesson else teach(own, support)
        judge = Judge(own, support, lesson)
    pieces = torch.arange(len(support.classes)).split(AT_ONCE)
    suspects = [
        {
            "id": enrolled.ids[row],
            "image": enrolled.names[row],
            "label": labels[support.classes[row]],
            "looks_like": labels[rival],
        }
        for row, rival in torch.cat([misfiled(support, rows) for rows in pieces]).tolist()
    ]
    shots, confusions, known = judge.lesson.shots, Counter[tuple[str, str]](), None
    if judge.lesson.sharpness is not None:
        known = left_out(judge.head, support.only(shots))
        names = [labels[each] for each in support.classes[shots].unique()]
        pairs = zip(known.classes.tolist(), known.logits.argmax(1).tolist(), strict=True)
        confusions.update((names[own], names[given]) for own, given in pairs if own != given)

    def right(least: float) -> float | None:
        if known is None:
            return None
        accepted = judge.scores(known.logits, known.likeness) >= least
        return (accepted & (known.logits.argmax(1) == known.classes)).double().mean().item()

    def cost(rate: float) -> dict[str, Any]:
        try:
            least = judge.threshold(rate)
        except InputError as error:
            return {"false_accepts": rate, "refused": str(error)}
        return {"false_accepts": rate, "threshold": least, "accepted_and_right": right(least)}

    return {
        "head": "fitted" if judge.lesson.head else "own",
        "right": right(-torch.inf),
        "suspects": suspects,
        "confusions": [
            {"label": a, "taken_for": b, "images": count}
            for (a, b), count in confusions.most_common(SHOWN_CLASSES)
        ],
        "rates": [cost(each / 100) for each in PERCENTS],
    }
