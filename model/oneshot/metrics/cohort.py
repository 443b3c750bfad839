"""A model's validation images, which stand in for strangers where a user's images are like them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import EXTRAS
from oneshot.metrics.scoring import Embedded
from oneshot.nn.devices import HOST

MOST_KEPT, MOST_COMPARED = 2000, 256  # images
MARGIN = 0.25  # standard deviations of the scores between classes


@dataclass(frozen=True)
class Cohort:
    """Embeddings of classes that no gradient has seen. They stand in for strangers."""

    embeddings: Tensor
    classes: Tensor
    groups: Tensor
    """Each image's. Classes of one group, such as an alphabet, are the hardest to tell apart."""
    labels: list[str]

    @classmethod
    def of(cls, tables: Sequence[Embedded]) -> "Cohort":
        rows = [
            (group, label, embeddings[: len(places.unique())])
            for group, table in enumerate(tables)
            for label, embeddings, places in zip(*table, strict=True)
        ][: MOST_KEPT // 2]
        kept = [embeddings[: MOST_KEPT // len(rows)].half().to(HOST) for *_, embeddings in rows]
        classes = torch.arange(len(rows)).repeat_interleave(torch.tensor(list(map(len, kept))))
        groups = torch.tensor([group for group, *_ in rows])[classes]
        return cls(torch.cat(kept), classes, groups, [label for _, label, _ in rows])

    @property
    def support(self) -> Support:
        """As descriptions, with zeros for extras."""
        rows = functional.pad(self.embeddings.float(), (0, EXTRAS))
        return Support(rows, self.classes.bincount())

    def by_group(self) -> Iterator[Support]:
        return (self.support.only(self.groups == group) for group in self.groups.unique())

    def is_like(self, embeddings: Tensor, compare: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Whether each is about as near to the cohort as its images are to its other classes."""
        step = -(-len(self.classes) // MOST_COMPARED)
        own, classes = self.embeddings[::step].to(embeddings), self.classes[::step]
        scores, others = compare(own, own), classes[:, None] != classes
        least = scores.where(others, -torch.inf).amax(1).min() - MARGIN * scores[others].std()
        return compare(embeddings, own).amax(1) >= least
