"""Embedding images and comparing them: what validation, calibration and the tests all share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from oneshot.data.poses import Pose, in_pose
from oneshot.data.splits import EvalSplit
from oneshot.nn.devices import Device
from oneshot.nn.network import SiameseNetwork

# Pixels embedded at once: few enough to stay in a CPU's cache, enough to keep a GPU busy.
HOST_PIXELS, GPU_PIXELS = 2**16, 2**22


class Scorer(Protocol):
    def embed(self, images: Tensor) -> Tensor:
        """Prepared uint8 images `[N, channels, size, size]` to embeddings `[N, features]`."""

    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        """Embeddings `[Q, features]` and `[S, features]` to scores `[Q, S]`; higher is closer."""


@dataclass(frozen=True)
class NetworkScorer:
    network: SiameseNetwork
    device: Device
    precision: str = "float32"
    poses: Sequence[Pose] = ((0, False),)

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        self.network.eval()  # or normalisation would let the images inform each other
        pixels = GPU_PIXELS if self.device.is_gpu else HOST_PIXELS
        embeddings = []
        with self.device.arithmetic(self.precision), self.device.autocast(self.precision):
            for chunk in images.split(max(16, pixels // images[0].numel())):
                ink = chunk.to(self.device.target) / 255
                views = [self.network(in_pose(ink, pose).contiguous()) for pose in self.poses]
                embeddings.append(torch.cat(views, 1))
        return torch.cat(embeddings)

    @torch.no_grad()
    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        return self.network.head.table(queries, support)


def group_scores(scorer: Scorer, part: EvalSplit) -> Iterator[Tensor]:
    """For each alphabet, the scores `[character, drawer, character, drawer]` of query and support.

    Each image is embedded once.
    """
    for table in part.groups.values():
        images, places = table.flatten().unique(return_inverse=True)
        embeddings = scorer.embed(part.images[images])[places]
        yield scorer.compare(embeddings, embeddings).view(*table.shape, *table.shape)
