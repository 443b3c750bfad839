"""What `--false-accepts` gives on test classes, with supports of several sizes.

python -m benchmarks.false_accepts MODEL [--images PATH] [--sizes 20 --sizes 200]
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor

from benchmarks.figures import percent, print_table
from hpo.cli import options
from oneshot.data.images.loading import load_files
from oneshot.errors import InputError
from oneshot.evaluation import held_out
from oneshot.evaluation.unseen import unseen_classes
from oneshot.inference.classifier import Classifier
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.metrics.scoring import compare_many
from oneshot.metrics.thresholds import pair_threshold

EACH, ASKED = 20, 1500


def test_classes(model: Model, images: Path | None, data: Path | None) -> list[list[Tensor]]:
    """Each group's classes' embeddings."""
    unseen = unseen_classes(model, images, None, data) if images else None
    part = unseen.part if unseen else held_out.alphabets(model.config, data)

    def embed(row: Tensor) -> Tensor:
        if unseen is None:
            return model.scorer.embed(part.images[row])
        return model.scorer.embed(
            load_files(unseen.files, [part.files[n] for n in row], model.config)
        )

    return [[embed(row[:EACH].unique()) for row in table] for table in part.groups.values()]


def one_support(
    model: Model, classes: Sequence[Tensor], size: int, shots: int, rate: float, seed: int
) -> tuple[float, float]:
    """The shares of strangers that get a label, and of known queries that get their own."""
    generator = np.random.default_rng(seed)
    drawn = [
        classes[n][generator.permutation(len(classes[n]))]
        for n in generator.permutation(len(classes))
    ]
    counts = {f"test {n}": shots for n in range(size)}
    classifier = Classifier(model, counts, torch.cat([each[:shots] for each in drawn[:size]]))
    threshold = classifier.threshold(False, rate)

    def labels(queries: Tensor) -> list[str | None]:
        return [
            each.label for each in classifier.decide(queries, [False] * len(queries), 1, threshold)
        ]

    strangers = torch.cat(drawn[size:])
    strangers = strangers[generator.permutation(len(strangers))[:ASKED]]
    known = [each[shots:][: max(ASKED // size, 1)] for each in drawn[:size]]
    truth = [label for label, each in zip(counts, known, strict=True) for _ in each]
    right = [a == b for a, b in zip(labels(torch.cat(known)), truth, strict=True)]
    return float(np.mean([each is not None for each in labels(strangers)])), float(np.mean(right))


def pairs(model: Model, classes: Sequence[Tensor], rate: float) -> tuple[float, float]:
    x = torch.cat(list(classes))
    owner = torch.arange(len(classes)).repeat_interleave(torch.tensor(list(map(len, classes))))
    accepted = compare_many(model.scorer, x, x) > pair_threshold(
        model.scorer, model.cohort, x, rate
    )
    same = (owner[:, None] == owner).triu(1)
    return accepted[owner[:, None] < owner].double().mean().item(), accepted[
        same
    ].double().mean().item()


def main(
    folder: options.Model,
    sizes: Annotated[list[int], typer.Option(help="Classes in a support.")],
    within: Annotated[list[int] | None, typer.Option(help="The same, all of one group.")] = None,
    images: options.Images = None,
    data: options.Data = None,
    rate: float = 0.01,
    draws: int = 10,
) -> None:
    model = load_model(folder)
    groups = test_classes(model, images, data)
    cases = [(f"{size} classes", [[x for group in groups for x in group]], size) for size in sizes]
    cases += [(f"{n} of one group", [g for g in groups if len(g) > n], n) for n in within or []]
    rows = []
    for title, pools, size in cases:
        for shots in (1, 5):
            found = [
                one_support(model, pools[n % len(pools)], size, shots, rate, n)
                for n in range(draws)
            ]
            rows.append([f"{title}, {shots} of each", *map(percent, zip(*found, strict=True))])
    try:
        found = [pairs(model, group, rate) for group in groups]
        rows.append(["`compare`, within groups", *map(percent, zip(*found, strict=True))])
    except InputError as error:
        print(error)
    print_table(("Support", "False accepts, %", "True accepts, %"), rows)


if __name__ == "__main__":
    typer.run(main)
