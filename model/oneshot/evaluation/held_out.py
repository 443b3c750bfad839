"""The test data."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from oneshot.config.schema import Config, Image
from oneshot.data.datasets import omniglot
from oneshot.data.datasets.archives import open_archive
from oneshot.data.datasets.downloads import EVALUATION, RUNS, obtain
from oneshot.data.datasets.glyphs import glyph_part
from oneshot.data.datasets.mnist import read_digits
from oneshot.data.preprocess import prepare
from oneshot.data.randomness import stream
from oneshot.data.splits import EvalSplit

TEST = (
    "Atlantean",
    "Ge_ez",
    "Glagolitic",
    "Gurmukhi",
    "Kannada",
    "Malayalam",
    "Manipuri",
    "Old_Church_Slavonic_(Cyrillic)",
    "Tengwar",
    "Tibetan",
)
MNIST_TASKS = 400


@dataclass(frozen=True)
class Episode:
    """Tasks that share a support: prepared images, and each query's position in the support."""

    support: Tensor
    queries: Tensor
    answers: Tensor


def alphabets(config: Config, data: Path | None) -> EvalSplit:
    """The test alphabets, with all their drawers."""
    if config.data.source == "glyphs":
        return glyph_part("test", config.image)
    return omniglot.read_part(EVALUATION, TEST, 382, config.image, data)


def drawers(config: Config) -> slice:
    """The drawers that the config's protocol keeps for testing."""
    return omniglot.PAPER_DRAWERS["test"] if config.data.drawers == "paper" else slice(None)


def lake_runs(options: Image, data: Path | None) -> list[Episode]:
    """Lake's 20 runs of 20 tasks."""
    episodes = []
    with open_archive(obtain(RUNS, data)) as archive:
        for match in archive.matches(r"(run\d\d/class_labels\.txt)"):
            root = match.string.removesuffix(match[1])
            names = [root + name for name in archive.read(match.string).decode("latin-1").split()]
            queries, answers = names[0::2], names[1::2]
            support = sorted(answers)
            if len(names) != 40:
                raise archive.damaged(f"{match.string} does not list 20 tasks")
            images = prepare(archive.drawings(support + queries)[:, None], options)
            positions = torch.tensor([support.index(answer) for answer in answers])
            episodes.append(Episode(images[:20], images[20:], positions))
        if len(episodes) != 20:
            raise archive.damaged(f"it has {len(episodes)} runs, not 20")
    return episodes


def mnist_tasks(options: Image, data: Path | None) -> list[Episode]:
    """400 fixed 10-way tasks, 40 for each digit. No picture is used twice."""
    digits, labels = read_digits(data)
    order = torch.randperm(len(labels), generator=stream(0, "mnist"))
    stock = [order[labels[order] == digit][: 2 * MNIST_TASKS] for digit in range(10)]
    episodes = []
    for task, row in enumerate(torch.stack(stock, 1).view(MNIST_TASKS, 2, 10)):
        answer = torch.tensor([task % 10])
        images = prepare(digits[torch.cat([row[0], row[1][answer]])], options)
        episodes.append(Episode(images[:10], images[10:], answer))
    return episodes
