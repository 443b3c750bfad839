"""The parts of a data set: the one that trains, and those that are scored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from oneshot.config.schema import WAYS


@dataclass(frozen=True)
class EvalSplit:
    images: Tensor
    """uint8 `[N, channels, size, size]`. In a drawing, ink is 255."""
    groups: dict[str, Tensor]
    """For each alphabet, a table `[character, drawer]` of positions in `images`.

    A class with too few images to fill its row repeats them.
    """
    digest: str
    """A hash of the drawings as they were decoded, whichever way they were packed."""
    signatures: Tensor
    """Each image's perceptual hash."""
    names: dict[str, list[str]] = field(default_factory=dict)
    """For each alphabet, its characters' names, if they are more than numbers."""
    files: list[str] = field(default_factory=list)
    """For a user's images: each one's file."""

    def with_drawers(self, drawers: slice) -> Self:
        return replace(self, groups={name: t[:, drawers] for name, t in self.groups.items()})

    def labels(self, group: str) -> list[str]:
        numbers = range(1, len(self.groups[group]) + 1)
        return self.names.get(group) or [f"{group}/character{number:02}" for number in numbers]

    @property
    def ways(self) -> int:
        """The classes in its narrowest task."""
        return min(WAYS, *map(len, self.groups.values()))

    def with_groups(self, names: Iterable[str]) -> Self:
        return replace(self, groups={name: self.groups[name] for name in names})

    def to(self, device: torch.device) -> Self:
        return replace(self, images=self.images.to(device))

    def train_set(self) -> "TrainSet":
        tables = list(self.groups.values())
        labels = [label for group in self.groups for label in self.labels(group)]
        return TrainSet(
            images=self.images,
            members=torch.cat([table.flatten() for table in tables]),
            count=torch.cat([torch.full((len(table),), table.shape[1]) for table in tables]),
            group=torch.cat([torch.full((len(table),), i) for i, table in enumerate(tables)]),
            digest=self.digest,
            signatures=self.signatures,
            labels=labels,
            files=self.files,
        )


@dataclass(frozen=True)
class TrainSet:
    """The training part, whose classes may be of any size."""

    images: Tensor
    members: Tensor
    """Positions in `images`, class after class."""
    count: Tensor
    """`[classes]`: how many images each has."""
    group: Tensor
    """`[classes]`: the number of each one's alphabet, in rising order."""
    digest: str
    signatures: Tensor
    labels: list[str]
    files: list[str]

    def rows(self) -> list[list[int]]:
        """Each class's positions in `images`."""
        return [row.tolist() for row in self.members.split(self.count.tolist())][: len(self.count)]

    def with_classes(self, classes: Sequence[int], most: int | None = None) -> Self:
        """Those classes, in rising order, with their first `most` images."""
        every = self.rows()
        rows = [list(dict.fromkeys(every[each]))[:most] for each in classes]
        return replace(
            self,
            members=torch.tensor([n for row in rows for n in row], dtype=torch.long),
            count=torch.tensor([len(row) for row in rows], dtype=torch.long),
            group=self.group[list(classes)].unique(return_inverse=True)[1],
            labels=[self.labels[each] for each in classes],
        )

    def joined(self, other: "TrainSet") -> "TrainSet":
        """This set with the classes of `other` after its own, in alphabets of their own."""
        return TrainSet(
            images=torch.cat([self.images, other.images]),
            members=torch.cat([self.members, other.members + len(self.images)]),
            count=torch.cat([self.count, other.count]),
            group=torch.cat([self.group, other.group + len(self.group.unique())]),
            digest=self.digest,
            signatures=torch.cat([self.signatures, other.signatures]),
            labels=self.labels + other.labels,
            files=self.files + other.files,
        )

    def image(self, classes: Tensor, drawers: Tensor) -> Tensor:
        """Positions in `images`. Counting past a class's last image goes round again."""
        first = self.count.cumsum(0) - self.count
        return self.members[first[classes] + drawers % self.count[classes]]
