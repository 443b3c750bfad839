"""A pretrained encoder as the twin's body: its features, pooled and whitened, and a head."""

import copy
from functools import cache
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from oneshot.config.schema import Encoder
from oneshot.nn.backbone import POOLED, Backbone
from oneshot.nn.head import SHARPNESS, SimilarityHead
from oneshot.nn.whitening import Whitening

PARTS = {"mean": 1, "token": 1, "grid": POOLED - 1, "both": POOLED}
TAIL = 2  # the blocks that can be trained. What they are given is computed once.


class Projection(Whitening):
    """Pooled features `[N, views, POOLED, channels]` to embeddings `[N, width]` of one length."""

    def __init__(self, options: Encoder, channels: int) -> None:
        super().__init__(PARTS[options.pooling] * channels, options.whiten)
        self.options = options

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self._joined(x))

    @torch.no_grad()
    def fit(self, pooled: Tensor, counts: Tensor) -> None:
        """Fit to training images, which lie class after class, `counts` of each."""
        if not len(counts):
            return
        classes, options = self._joined(pooled).split(counts.tolist()), self.options
        means = torch.stack([each.mean(0) for each in classes])
        residuals = torch.cat([each - mean for each, mean in zip(classes, means, strict=True)])
        self.fit_to(
            means if options.centre else None,
            residuals if options.whiten else None,
            options.shrinkage,
        )

    def undone(self, embeddings: Tensor) -> Tensor:
        """The features that gave them, of length 1. A fit hides how strange an image is."""
        directions, centre = self.directions.to(embeddings), self.centre.to(embeddings)
        kept = (1 - directions.square().sum(1)).clamp(min=1e-6)
        ray = functional.normalize(embeddings + (embeddings @ directions.T / kept) @ directions)
        along, squared = ray @ centre, 1 + (self.options.pooling == "both")
        reach = (along.square() + squared - centre.square().sum()).clamp(min=0).sqrt() - along
        features: Tensor = functional.normalize(centre + reach[:, None] * ray)
        return features

    def _joined(self, pooled: Tensor) -> Tensor:
        token, cells = pooled[:, :, 0], pooled[:, :, 1:]
        parts = {
            "mean": [cells.mean(2)],
            "token": [token],
            "grid": [cells.flatten(2)],
            "both": [token, cells.flatten(2)],
        }[self.options.pooling]
        return torch.cat([functional.normalize(each, dim=2) for each in parts], 2).mean(1)


class EncoderHead(SimilarityHead):
    def __init__(self, width: int) -> None:
        with torch.random.fork_rng([]):
            super().__init__(width, squared=True)
        nn.init.constant_(self.linear.weight, -SHARPNESS / width**0.5)
        nn.init.zeros_(self.linear.bias)


class EncoderNetwork(nn.Module):
    """Images `[N, channels, size, size]` from 0 to 1, to embeddings `[N, width]`."""

    def __init__(self, options: Encoder, backbone: Backbone) -> None:
        super().__init__()
        self.flips, self.backbone = options.flips, backbone.cut(options.layer)
        self.token_only = options.pooling == "token"
        self.projection = Projection(options, backbone.widths[options.layer])
        self.head = EncoderHead(self.projection.width)
        self.batch = 1 if backbone.prefix else 4
        """The fewest images that are worth embedding at once. One has tokens enough."""

    def forward(self, images: Tensor) -> Tensor:
        views = [images, images.flip(-1)] if self.flips else [images]
        pooled = [self.backbone(each, self.token_only) for each in views]
        embeddings: Tensor = self.projection(torch.stack(pooled, 1))
        return embeddings

    def fused(self, on_host: bool = False, int8: bool = False) -> Self:
        """A quicker copy, which is never stored. Blocks that fine-tuning runs are not quantised."""
        fused, body = copy.copy(self), self.backbone
        frozen = len(body.blocks) - (TAIL if trained_blocks(self.projection.options) else 0)
        body = body.for_host(frozen if int8 else 0) if on_host else body.fused()
        fused._modules = self._modules | {"backbone": body}
        return fused

    def by_layer(self) -> list[tuple[str, nn.Module]]:
        """What is trained, with the name of the config's layer whose hyperparameters it takes."""
        blocks = zip(("stage1", "stage2"), reversed(self.backbone.blocks), strict=False)
        return [("head", self.head), *blocks][: trained_blocks(self.projection.options) + 1]


def trained_blocks(options: Encoder) -> int:
    return {"stage1": 1, "stage2": 2}.get(options.tune, 0)


def encoder_size(options: Encoder) -> tuple[int, int]:
    """The multiply-accumulates to embed one image, and the weights."""
    macs, weights = _sizes(options.name, options.size)[options.layer]
    return macs * (1 + options.flips), weights


@cache
def _sizes(name: str, size: int) -> list[tuple[int, int]]:
    from torch.utils.flop_counter import FlopCounterMode

    backbone, sizes = Backbone(name, size, None).to("meta"), []
    for layer in range(len(backbone.taps)):
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            (short := backbone.cut(layer))(torch.zeros(1, 3, size, size, device="meta"))
        sizes.append((counter.get_total_flops() // 2, sum(p.numel() for p in short.parameters())))
    return sizes
