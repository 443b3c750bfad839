"""The two ways to match a query to a support: the model's own head, and one fitted to the support.

Both take *descriptions*, which lie on the host: an image's embedding, and then its `extras`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.metrics.calibration import Calibration
from oneshot.metrics.few_shot import Support
from oneshot.metrics.scoring import Scorer, compare_many
from oneshot.nn.whitening import whitening

LEVELS, SKETCH = 6, 8
COLOURS = LEVELS**3
EXTRAS = SKETCH**2 + COLOURS

Match = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From queries to `[query, class]`: what ranks the classes, and how like each one the query is."""


def extras(images: Tensor) -> Tensor:
    """Of uint8 images: a sketch in grey, and the roots of the colours' shares in the middle.

    A drawing has no colours. Galleries store these, so they must never change.
    """
    side, edge = images.shape[2], images.shape[2] // 8
    apart = (torch.arange(side) + 0.5) * SKETCH / side - (torch.arange(SKETCH)[:, None] + 0.5)
    bands = (-apart.square()).softmax(1)  # blurred, so that a slight shift changes little
    sketch = (bands @ images.float().mean(1) @ bands.T).flatten(1)
    if images.shape[1] == 1:
        return functional.pad(sketch, (0, COLOURS))
    levels = images[:, :, edge:-edge:2, edge:-edge:2].flatten(2).long() * LEVELS // 256
    red, green, blue = (levels[..., None] == torch.arange(LEVELS)).float().unbind(1)
    counts = (red[..., None] * green[:, :, None]).flatten(2).mT @ blue
    return torch.cat([sketch, (counts.flatten(1) / levels.shape[2]).sqrt()], 1)


@dataclass(frozen=True)
class OwnHead:
    scorer: Scorer
    calibration: Calibration
    device: torch.device

    def refitted(self, support: Support) -> Self:
        return self

    def against(self, support: Support) -> Match:
        own = Support(self._embeddings(support.embeddings), support.counts)
        options = self.calibration.sharpness, self.calibration.prototypes
        return lambda queries: own.logits(self.scorer, self._embeddings(queries), *options)

    def pairs(self, a: Tensor, b: Tensor) -> Tensor:
        return compare_many(self.scorer, self._embeddings(a), self._embeddings(b))

    def _embeddings(self, descriptions: Tensor) -> Tensor:
        return descriptions[:, :-EXTRAS].to(self.device)


@dataclass(frozen=True)
class FittedHead:
    """The cosine with each class's mean, after centring on the support and whitening by it.

    The whitening is shrunk towards none, so it changes only what the examples have shown.
    """

    colour: float
    """The colours' weight, beside the embedding's."""
    shrinkage: float = 1.0
    centre: Tensor = field(default_factory=Tensor)
    directions: Tensor = field(default_factory=Tensor)

    def refitted(self, support: Support) -> Self:
        own = Support(_joined(support.embeddings, self.colour), support.counts)
        centre = own.means.mean(0)
        # With the classes' means, what tells most classes apart no longer drowns the rest.
        spread = torch.cat([own.embeddings - own.means[own.classes], own.means - centre])
        return replace(self, centre=centre, directions=whitening(spread, self.shrinkage))

    def project(self, descriptions: Tensor) -> Tensor:
        x = _joined(descriptions, self.colour) - self.centre.to(descriptions)
        directions = self.directions.to(descriptions)
        projected: Tensor = functional.normalize(x - (x @ directions.T) @ directions)
        return projected

    def against(self, support: Support) -> Match:
        means = self.project(support.means).double()

        def match(queries: Tensor) -> tuple[Tensor, Tensor]:
            # In float64, and rounded, a score does not depend on the other queries.
            scores = (self.project(queries.double()) @ means.T).round(decimals=9)
            return scores, scores

        return match

    def pairs(self, a: Tensor, b: Tensor) -> Tensor:
        return (self.project(a.double()) @ self.project(b.double()).T).round(decimals=9)


Head = OwnHead | FittedHead


def _joined(descriptions: Tensor, colour: float) -> Tensor:
    embeddings = functional.normalize(descriptions[:, :-EXTRAS])
    if not colour:
        return embeddings
    return torch.cat([embeddings, colour * functional.normalize(descriptions[:, -COLOURS:])], 1)
