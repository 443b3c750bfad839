"""The page that `hpo evaluate --report` writes."""

import io
from collections.abc import Mapping
from pathlib import Path

import PIL.Image
from torch import Tensor

from hpo.reports.page import data_url, write_page
from oneshot.evaluation import Exam
from oneshot.intervals import Score
from oneshot.mistakes import by_class, by_group, worst_mistakes

CLASSES, MISTAKES = 10, 24


def write_model_report(
    path: Path, name: str, exam: Exam, scores: Mapping[str, Score], meanings: Mapping[str, str]
) -> None:
    write_page(
        path,
        "model.html",
        name=name,
        scores=scores,
        meanings=meanings,
        groups=sorted(by_group(exam).items(), key=lambda item: item[1].accuracy),
        classes=sorted(by_class(exam).items(), key=lambda item: item[1])[:CLASSES],
        mistakes=worst_mistakes(exam, MISTAKES),
        picture=_picture,
    )


def _picture(image: Tensor) -> str:
    pixels = 255 - image[0] if len(image) == 1 else image.permute(1, 2, 0)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels.numpy()).save(file, "PNG")
    return data_url("png", file.getvalue())
