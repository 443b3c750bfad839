"""The baseline that learns nothing: nearest neighbour on raw pixels, by cosine."""

from pathlib import Path

from torch import Tensor
from torch.nn import functional

from oneshot.config.schema import Image
from oneshot.evaluation import held_out
from oneshot.evaluation.evaluator import score_episodes
from oneshot.metrics.intervals import Score


class Neighbour:
    def embed(self, images: Tensor) -> Tensor:
        return functional.normalize(images.flatten(1).double())

    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        return queries @ support.T


def neighbour_on_lake(data: Path | None) -> Score:
    raw = Image(kind="drawings", size=105, centre=False, stretch=0.0)
    return score_episodes(Neighbour(), held_out.lake_runs(raw, data))


def neighbour_on_mnist(data: Path | None) -> Score:
    raw = Image(kind="drawings", size=28, centre=False, stretch=0.0)
    return score_episodes(Neighbour(), held_out.mnist_tasks(raw, data))
