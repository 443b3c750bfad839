"""The score above which a stranger is accepted no more often than a user can bear."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from oneshot.data.randomness import stream
from oneshot.errors import InputError
from oneshot.metrics.few_shot import Support
from oneshot.metrics.scoring import Embedded, Scorer, compare_many
from oneshot.nn.devices import HOST

MOST_KEPT = 2000  # images in a cohort
LEAST_CLASSES = 10  # images of fewer say little of other classes
LEAST_ASKED, EXPECTED = 1000, 5  # strangers, and how many of them should pass
ASKED_AT_ONCE = 64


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

    def within_groups(self, scorer: Scorer, like: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each group's scores `[image, image]`, and its images' classes."""
        for group in self.groups.unique():
            embeddings = self.embeddings[self.groups == group].to(like)
            yield compare_many(scorer, embeddings, embeddings), self.classes[self.groups == group]


def pair_threshold(scorer: Scorer, cohort: Cohort | None, like: Tensor, rate: float) -> float:
    """The threshold for two images. `like` is any of the scorer's embeddings."""
    _check(rate)
    groups = list(cohort.within_groups(scorer, like)) if cohort else []
    # Two classes that look alike give many high scores at once, so pairs of classes are counted.
    pairs = sum(math.comb(len(classes.unique()), 2) for _, classes in groups)
    if pairs * rate < 1:
        raise InputError(
            f"{rate:.2%} false accepts need {math.ceil(1 / rate):,} pairs of classes to be "
            f"measured on, and this model has {pairs:,}: allow more, or train one on more classes."
        )
    return _passed_by(torch.cat([s[classes[:, None] < classes] for s, classes in groups]), rate)


def support_threshold(
    scorer: Scorer, cohort: Cohort | None, support: Support, labels: Sequence[str], rate: float
) -> float:
    """The threshold for a best score in a support, which rises with each class that is added.

    It is the strictest of three: the cohort against this support, the support's own examples
    against its other classes, and the cohort against supports of this size from their own groups.
    The last stands for strangers that look alike, until the support is large enough to show that.
    """
    _check(rate)
    strangers, generator = [(support.embeddings, support.classes, len(labels))], stream(0, "asked")
    if cohort:
        places = {label: place for place, label in enumerate(labels)}
        own = torch.tensor([places.get(label, -1) for label in cohort.labels])[cohort.classes]
        strangers.append((cohort.embeddings, own, len(cohort.labels)))
    most = max((len(own) for _, own, classes in strangers if classes >= LEAST_CLASSES), default=0)
    if most * rate < 1:
        owners = zip(("the support", "the model"), strangers, strict=False)
        has = " and ".join(f"{who} has {len(own):,} of {n:,}" for who, (_, own, n) in owners)
        mend = "allow more, add examples" if most else "add classes to the support"
        raise InputError(
            f"{rate:.2%} false accepts need {math.ceil(1 / rate):,} images of {LEAST_CLASSES} "
            f"classes or more to be measured on, but {has}: "
            f"{mend}, or train a model on more classes."
        )
    samples = []
    for embeddings, own, classes in strangers:
        if len(own) * rate >= 1 and classes >= LEAST_CLASSES:
            count = max(LEAST_ASKED, math.ceil(EXPECTED / rate))
            asked = torch.randperm(len(own), generator=generator)[:count]
            samples.append(_best_of_others(scorer, embeddings[asked], own[asked], support))
    large = len(labels) * rate >= 1 and len(support.embeddings) * rate >= EXPECTED
    if cohort and len(cohort.labels) >= LEAST_CLASSES and not large:
        groups = cohort.within_groups(scorer, support.embeddings)
        samples.append(torch.cat([_simulated(*each, support, generator) for each in groups]))
    return max(_passed_by(each, rate) for each in samples)


def _best_of_others(scorer: Scorer, strangers: Tensor, own: Tensor, support: Support) -> Tensor:
    best, chunks = [], (each.split(ASKED_AT_ONCE) for each in (strangers, own))
    for chunk, classes in zip(*chunks, strict=True):
        scores = compare_many(scorer, chunk.to(support.embeddings), support.embeddings)
        best.append(scores.masked_fill(classes[:, None] == support.classes, -torch.inf).amax(1))
    return torch.cat(best)


def _simulated(
    scores: Tensor, classes: Tensor, like: Support, generator: torch.Generator
) -> Tensor:
    """Strangers' best scores in supports of one group, as large as `like` if the group allows."""
    names, best = classes.unique(), []
    shots = round(len(like.embeddings) / len(like.counts))
    place = torch.arange(len(classes)) - torch.searchsorted(classes, classes)
    others = scores.masked_fill(classes[:, None] == classes, -torch.inf)
    for _ in range(4 * len(names)):
        drawn = torch.randperm(len(names), generator=generator)[: len(like.counts)]
        chosen = torch.isin(classes, names[drawn])
        asked = chosen if chosen.all() else ~chosen
        best.append(others[:, chosen & (place < shots)].amax(1)[asked])
    return torch.cat(best)


def _passed_by(scores: Tensor, rate: float) -> float:
    """One more stranger is above this at most that often. A NaN counts as above everything."""
    allowed = max(math.floor(rate * (len(scores) + 1)), 1)
    return scores.nan_to_num(torch.inf).topk(allowed).values[-1].item()


def _check(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The rate of false accepts is {rate}: give a fraction, such as 0.01.")
