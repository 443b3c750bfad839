"""The training classes as a network sees them now: which it confuses, and how each one varies."""

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.data.randomness import stream
from oneshot.data.splits import TrainSet
from oneshot.metrics.scoring import NetworkScorer

IMAGES, LEAST_EACH = 3000, 3  # in all, and of a class
AT_ONCE = 1024


def survey(scorer: NetworkScorer, train: TrainSet, images: Tensor, seed: int) -> Tensor:
    """`[class, image, width]`, for a few of each class's `images`, which lie on the device."""
    classes = len(train.count)
    each = min(max(IMAGES // classes, LEAST_EACH), int(train.count.max()))
    first = torch.randint(2**31, (classes, 1), generator=stream(seed, "survey"))
    index = train.image(torch.arange(classes)[:, None], first + torch.arange(each)).flatten()
    chosen = images[index.to(images.device, non_blocking=True)]
    return scorer.embed(chosen).view(classes, each, -1)


def nearest_classes(means: Tensor, count: int) -> Tensor:
    """`[class, count]`: by the cosine of their means, the nearest first, which is itself."""
    means = functional.normalize(means)
    return torch.cat([(some @ means.T).topk(count).indices for some in means.split(AT_ONCE)])
