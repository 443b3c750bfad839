"""Naming, rejecting and comparing from a support, over ten draws of classes.

The groceries' examples and queries are of different days. With --development both are `train_*`.
"""

import io
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import typer
from torch import Tensor

from benchmarks.figures import percent, print_table
from oneshot.errors import InputError
from oneshot.evaluation.evaluator import Verification
from oneshot.inference.classifier import Classifier
from oneshot.inference.embedding import embed_examples
from oneshot.inference.examples import Enrolled, unlabelled
from oneshot.inference.formats import load_model
from oneshot.inference.model import Model
from oneshot.metrics.intervals import Score

SETS = {  # the archive, the classes used, those in a support, and a class's images
    "groceries": ("photos/grocery.zip", 81, 60, 20),
    "faces": ("photos/faces.zip", 40, 20, 10),
    "CIFAR-100": ("photos/cifar100.zip", 100, 60, 8),
    "Omniglot": ("omniglot/images_evaluation.zip", 150, 100, 7),
}
RATES, DRAWS, SHOTS, FRAMES = (0.01, 0.05, 0.1), 10, 5, 3

Class = tuple[Tensor, Tensor, Tensor]
"""Descriptions: of the first day, of another if there is one, and of a burst of the first image."""


def described(model: Model, name: str) -> list[Class]:
    path, most, _, each = SETS[name]
    archive, files = zipfile.ZipFile(Path(os.environ["HPO_DATA"], path)), defaultdict(list)
    for file in sorted(archive.namelist(), reverse=True):  # Omniglot's last alphabets are its test
        if file.endswith((".jpg", ".png", ".pgm")):
            files[Path(file).parent].append(file)
    classes = []
    for names in list(files.values())[:most]:
        pictures = [PIL.Image.open(io.BytesIO(archive.read(file))) for file in names[:each]]
        width, height = pictures[0].size
        edge = max(width // 30, 1)
        corners = (edge, 0), (0, edge), (edge, edge)
        burst = [pictures[0].crop((x, y, width - edge + x, height - edge + y)) for x, y in corners]
        rows = torch.cat(
            [b.descriptions for b in embed_examples(model, unlabelled(pictures + burst), [])]
        )
        later = torch.tensor(["/test_" in file for file in names[:each]])
        classes.append(
            (rows[:-FRAMES][~later], rows[:-FRAMES][later], rows[[0, *range(-FRAMES, 0)]])
        )
    return classes


def one_draw(
    model: Model, classes: list[Class], size: int, kind: str, seed: int
) -> Iterator[tuple[str, float]]:
    random, drawn = np.random.default_rng(seed), []
    for first, later, burst in (classes[n] for n in random.permutation(len(classes))):
        rest = first[1:][random.permutation(len(first) - 1)]
        shuffled = torch.cat([first[:1], rest]) if "burst" in kind else None
        first = first[random.permutation(len(first))] if shuffled is None else shuffled
        sizes = {"1": first[:1], "5": first[:SHOTS], "burst": burst}
        examples = sizes.get(kind, torch.cat([burst, first[1:2]]))
        drawn.append((examples, later if len(later) else first[SHOTS:]))
    rows, counts = (
        torch.cat([e for e, _ in drawn[:size]]),
        {str(n): len(drawn[n][0]) for n in range(size)},
    )
    judge = Classifier(model, Enrolled(counts, rows.numpy(), [""] * len(rows))).judge
    queries = torch.cat([asked for _, asked in drawn])
    truth = torch.cat([torch.full((len(asked),), n) for n, (_, asked) in enumerate(drawn)])
    known, (logits, likeness) = truth < size, judge.match(queries)
    right, scores = logits.argmax(1) == truth, judge.scores(logits, likeness)
    untaught = judge.own.against(judge.support)(queries[known])[0].argmax(1) == truth[known]
    yield from (
        ("Untaught", untaught.double().mean().item()),
        ("Right", right[known].double().mean().item()),
    )
    # Pairs of classes that the support lacks: an example, and a query.
    examples = torch.cat([each for each, _ in drawn[size:]])
    owners = torch.cat([torch.full((len(drawn[n][0]),), n) for n in range(size, len(drawn))])
    pairs, same = judge.head.pairs(examples, queries[~known]), owners[:, None] == truth[~known]
    for rate in RATES:
        with suppress(InputError):
            accepted = scores >= judge.threshold(rate)
            yield f"False at {rate:.0%}", accepted[~known].double().mean().item()
            yield f"Right at {rate:.0%}", (accepted & right)[known].double().mean().item()
        with suppress(InputError):
            yield (
                f"Pairs false at {rate:.0%}",
                (pairs[~same] >= judge.pair_threshold(rate)).double().mean().item(),
            )
    if line := judge.line:
        weights = 0.5 / torch.where(same, same.sum(), (~same).sum())
        parts = (each.flatten().double() for each in (line[0] * pairs + line[1], same, weights))
        yield "Calibration error", Verification.of(Score(0, (0, 0)), *parts).calibration_error


def main(
    model: Path = Path("pretrained"),
    only: list[str] | None = None,
    development: bool = False,
    cache: Path | None = None,
) -> None:
    loaded, rows = load_model(model), []
    for name in only or (("groceries", "CIFAR-100") if development else SETS):
        file = cache and cache / f"{loaded.identity}-{name}.pt"
        classes = torch.load(file) if file and file.exists() else described(loaded, name)
        if file:
            torch.save(classes, file)
        classes = [(a, b[: 0 if development else None], c) for a, b, c in classes]
        classes = [each for each in classes if len(each[0]) + bool(len(each[1])) > SHOTS]
        for kind in ("1", "5", "burst", "burst and 1"):
            figures = defaultdict(list)
            for seed in range(DRAWS):
                for key, value in one_draw(loaded, classes, SETS[name][2], kind, seed):
                    figures[key].append(value)
            rows.append(
                {"Set": name, "Examples": kind} | {k: percent(v) for k, v in figures.items()}
            )
    header = list(dict.fromkeys(key for row in rows for key in row))
    print_table(header, ([row.get(key, "refused") for key in header] for row in rows))


if __name__ == "__main__":
    typer.run(main)
