"""Choosing among classes that have several examples each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from oneshot.data.randomness import stream
from oneshot.metrics.scoring import Scorer, compare_many
from oneshot.metrics.tasks import expected_accuracy

SHOTS = 5


@dataclass(frozen=True)
class Support:
    embeddings: Tensor
    """Class after class."""
    counts: Tensor

    @cached_property
    def classes(self) -> Tensor:
        """Each example's class."""
        return torch.arange(len(self.counts)).repeat_interleave(self.counts)

    @cached_property
    def places(self) -> Tensor:
        """Each example's, among those of its class."""
        return torch.arange(len(self.classes)) - (self.counts.cumsum(0) - self.counts)[self.classes]

    @cached_property
    def means(self) -> Tensor:
        x, counts = self.embeddings, self.counts.to(self.embeddings.device)
        sums = x.new_zeros(len(counts), x.shape[1]).index_add_(0, self.classes.to(x.device), x)
        return sums.div_(counts[:, None])

    def only(self, rows: Tensor) -> "Support":
        """Those examples, by a mask or rising positions. A class that is left with none goes."""
        return Support(self.embeddings[rows], self.classes[rows].unique(return_counts=True)[1])

    @cached_property
    def prototypes(self) -> Tensor:
        """Each class's mean, as long as its examples are. A shorter one would be nearer to all."""
        x, classes = self.embeddings, self.classes.to(self.embeddings.device)
        lengths = x.new_zeros(len(self.counts)).index_add_(0, classes, x.norm(dim=1))
        scale = lengths / self.counts.to(x.device) / self.means.norm(dim=1).clamp(min=1e-30)
        prototypes: Tensor = self.means * scale[:, None]
        return prototypes

    def best(self, scores: Tensor) -> Tensor:
        """`[query, example]` to each class's highest, `[query, class]`."""
        lowest = scores.new_full((len(scores), len(self.counts)), -torch.inf)
        return lowest.scatter_reduce(1, self.classes.expand(len(scores), -1), scores, "amax")

    def mixture(self, logits: Tensor) -> Tensor:
        """A class as an even mixture of its examples, so that having more is no advantage."""
        classes, peak = self.classes.expand(len(logits), -1), self.best(logits)
        likelihoods = (logits - peak.gather(1, classes)).exp()
        sums = torch.zeros_like(peak).scatter_add(1, classes, likelihoods)
        return peak + (sums / self.counts).log()

    def logits(
        self, scorer: Scorer, queries: Tensor, sharpness: float, prototypes: float
    ) -> tuple[Tensor, Tensor]:
        """`[query, class]`: what ranks the classes, and each one's best example's score.

        `prototypes` is the weight of a class's mean, against the mixture of its examples.
        """
        scores = compare_many(scorer, queries, self.embeddings)
        logits = self.mixture(abs(sharpness) * scores)
        if prototypes and len(self.counts) < len(self.embeddings):
            means = abs(sharpness) * compare_many(scorer, queries, self.prototypes)
            logits = logits.lerp(means, prototypes)
        return logits, self.best(scores)


def few_shot_accuracies(
    scorer: Scorer,
    embeddings: Tensor,
    table: Tensor,
    shots: int,
    sharpness: float,
    prototypes: Sequence[float],
    draws: int,
) -> Tensor | None:
    """`[weight, class]`, for each weight of `prototypes`, on the same tasks within one table.

    Only classes with more than `shots` images take part; with under two, there is no task.
    """
    distinct = torch.tensor([len(row.unique()) for row in table])
    rows = (distinct > shots).nonzero()
    if len(rows) < 2:
        return None
    generator, credits = stream(0, "few shots"), []
    repeated = torch.arange(table.shape[1]) >= distinct[rows]
    for _ in range(draws):
        order = (torch.rand(repeated.shape, generator=generator) + repeated).argsort(1)
        drawn = embeddings[rows, order[:, : shots + 1]]
        support = Support(drawn[:, 1:].flatten(0, 1), torch.full((len(rows),), shots))
        mixture, means = (support.logits(scorer, drawn[:, 0], sharpness, w)[0] for w in (0, 1))
        blends = (mixture.lerp(means, weight)[:, None, :, None] for weight in prototypes)
        credits.append(torch.stack([expected_accuracy(each).flatten() for each in blends]))
    return torch.stack(credits).mean(0)
