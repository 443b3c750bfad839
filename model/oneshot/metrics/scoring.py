"""Embedding images and comparing them: what validation, calibration and the tests all share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from oneshot.config.shapes import GPU_PIXELS, HOST_PIXELS
from oneshot.data.poses import Pose, in_pose
from oneshot.data.splits import EvalSplit
from oneshot.nn.devices import HOST, Device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.network import SiameseNetwork
from oneshot.nn.threads import map_batches

SUPPORT_AT_ONCE = 4096

Network = SiameseNetwork | EncoderNetwork


class Scorer(Protocol):
    def embed(self, images: Tensor) -> Tensor:
        """Prepared uint8 images `[N, channels, size, size]` to embeddings `[N, features]`."""

    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        """Embeddings `[Q, features]` and `[S, features]` to scores `[Q, S]`; higher is closer."""


@dataclass(frozen=True)
class NetworkScorer:
    network: Network
    device: Device
    precision: str = "float32"
    poses: Sequence[Pose] = ((0, False),)

    def embed(self, images: Tensor, at_once: int | None = None) -> Tensor:
        self.network.eval()  # or normalisation would let the images inform each other
        pixels = GPU_PIXELS if self.device.is_gpu else HOST_PIXELS
        batches = images.split(at_once or max(self.network.batch, pixels // images[0].numel()))
        with self.device.arithmetic(self.precision):
            if isinstance(self.network, EncoderNetwork):
                return torch.cat(map_batches(self._embed_batch, batches, self.device))
            return torch.cat([self._embed_batch(each) for each in batches])

    @torch.no_grad()
    def _embed_batch(self, images: Tensor) -> Tensor:
        with self.device.autocast(self.precision):
            ink = images.to(self.device.target) / 255
            views = [self.network(in_pose(ink, pose).contiguous()) for pose in self.poses]
            return torch.cat(views, 1)

    @torch.no_grad()
    def compare(self, queries: Tensor, support: Tensor) -> Tensor:
        return self.network.head.table(queries, support)


class Embedded(NamedTuple):
    """One alphabet."""

    labels: list[str]
    embeddings: Tensor
    """`[character, drawer, features]`."""
    table: Tensor

    def scores(self, scorer: Scorer) -> Tensor:
        """`[character, drawer, character, drawer]`, of query and support."""
        flat = self.embeddings.flatten(0, 1)
        return scorer.compare(flat, flat).view(*self.table.shape, *self.table.shape)


def embedded(
    scorer: Scorer, part: EvalSplit, load: Callable[[Tensor], Tensor] | None = None
) -> Iterator[Embedded]:
    """Each alphabet, embedded. `load` gives the images at some positions, in the part's place."""
    for name, table in part.groups.items():
        positions, places = table.unique(return_inverse=True)
        images = load(positions) if load else _rows(part.images, positions)
        yield Embedded(part.labels(name), _rows(scorer.embed(images), places), table)


def _rows(x: Tensor, index: Tensor) -> Tensor:
    return x[index.to(x.device, non_blocking=True)]  # a blocking copy would wait for a GPU


def compare_many(scorer: Scorer, queries: Tensor, support: Tensor) -> Tensor:
    """`compare` in float64 on the host, with no copy of a large support."""
    pieces = [scorer.compare(queries, each) for each in support.split(SUPPORT_AT_ONCE)]
    return torch.cat(pieces, 1).to(HOST).double()
