"""A user's images as the parts that training and scoring take."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from oneshot.config.schema import WAYS, Image
from oneshot.config.shapes import TABLE_IMAGES
from oneshot.data.images.decoding import Decoded, decode_all
from oneshot.data.images.files import Reason, Skipped
from oneshot.data.images.labels.listing import Entry, Listing
from oneshot.data.images.splitting import shuffled
from oneshot.data.splits import EvalSplit, TrainSet
from oneshot.errors import InputError

MOST_SCORED = {"validation": 500, "test": 2000}  # classes
TABLE_CLASSES, MOST_DRAWERS = 60, 100  # a table scores all pairs of its images

Classes = dict[str, list[int]]
"""Each one's positions among the decoded images."""


@dataclass
class Collection:
    """Reads parts in turn, leaving out each image that is a copy of one that it has read."""

    listing: Listing
    options: Image
    skipped: list[Skipped] = field(default_factory=list)
    originals: dict[str, str] = field(default_factory=dict)
    """The file that each duplicate is a copy of."""
    _first: dict[int, str] = field(default_factory=dict)

    def train_set(self, entries: Sequence[Entry]) -> TrainSet:
        decoded, classes = self.read(entries)
        if entries:
            _require("train", sum(len(members) > 1 for members in classes.values()))
        groups = list(_groups({e.label: e.group for e in entries}, list(classes), 2).values())
        labels = list(itertools.chain(*groups))
        return TrainSet(
            images=decoded.images,
            members=torch.tensor([n for label in labels for n in classes[label]]).long(),
            count=torch.tensor([len(classes[label]) for label in labels]).long(),
            group=torch.tensor([n for n, members in enumerate(groups) for _ in members]).long(),
            digest=decoded.digest,
            signatures=decoded.signatures,
            labels=labels,
            files=[each.name for each in entries],
        )

    def part(self, name: str, entries: Sequence[Entry]) -> EvalSplit:
        """The validation or test part."""
        return eval_split(name, entries, *self.read(entries))

    def across_days(self, earlier: Sequence[Entry], later: Sequence[Entry]) -> EvalSplit:
        """A validation part whose rows have an earlier image and a later one in turn."""
        decoded, classes = self.read(entries := [*earlier, *later])
        for label, members in classes.items():
            days = ([n for n in members if (n >= len(earlier)) == late] for late in (False, True))
            classes[label] = list(itertools.chain(*zip(*days, strict=False)))
        return eval_split("validation", entries, decoded, classes)

    def read(self, entries: Sequence[Entry]) -> tuple[Decoded, Classes]:
        """The images, with a digest that covers their classes, and each class in a random order."""
        decoded = decode_all(self.listing.files, [each.name for each in entries], self.options)
        classes = defaultdict(list)
        for position, (each, pixel_hash) in enumerate(zip(entries, decoded.hashes, strict=True)):
            if not pixel_hash:
                self.skipped.append(Skipped(each.name, Reason.UNREADABLE))
            elif (first := self._first.setdefault(pixel_hash, each.name)) != each.name:
                self.skipped.append(Skipped(each.name, Reason.DUPLICATE, f"of {first}"))
                self.originals[each.name] = first
            else:
                classes[each.label].append(position)
        ordered = {
            label: sorted(classes[label], key=decoded.hashes.__getitem__)
            for label in shuffled(classes)
        }
        labels = ascii([(label, len(members)) for label, members in ordered.items()])
        digest = hashlib.sha256((decoded.digest + labels).encode()).hexdigest()
        return replace(decoded, digest=digest), ordered


def eval_split(
    name: str, entries: Sequence[Entry], decoded: Decoded, classes: Classes
) -> EvalSplit:
    """A part to score, of the classes that have two images or more."""
    usable = [label for label in classes if len(classes[label]) > 1][: MOST_SCORED[name]]
    _require(name, len(usable))
    group_of = {each.label: each.group for each in entries}
    tables, names = task_tables({label: classes[label] for label in usable}, group_of)
    files = [each.name for each in entries]
    return EvalSplit(decoded.images, tables, decoded.digest, decoded.signatures, names, files)


def task_tables(
    classes: Classes, group_of: Mapping[str, str]
) -> tuple[dict[str, Tensor], dict[str, list[str]]]:
    """The tables within which tasks are drawn, and each one's labels."""
    tables, names = {}, {}
    for group, members in _groups(group_of, list(classes), WAYS).items():
        pieces = -(-len(members) // TABLE_CLASSES)
        for piece in range(pieces):
            title = group + (f" ({piece + 1} of {pieces})" if pieces > 1 else "")
            names[title] = members[piece::pieces]
            rows = [classes[label] for label in names[title]]
            width = min(max(map(len, rows)), TABLE_IMAGES // len(rows), MOST_DRAWERS)
            tables[title] = torch.tensor([[r[i % len(r)] for i in range(width)] for r in rows])
    return tables, names


def _groups(group_of: Mapping[str, str], labels: Sequence[str], least: int) -> dict[str, list[str]]:
    """The classes by group, with groups of fewer than `least` put together."""
    found = defaultdict(list)
    for label in labels:
        found[group_of[label]].append(label)
    groups = {name: found[name] for name in sorted(found) if name and len(found[name]) >= least}
    rest = [label for label in labels if group_of[label] not in groups]
    if groups and 0 < len(rest) < least:
        smallest = min(groups, key=lambda name: len(groups[name]))
        groups[f"{smallest} and others"] = groups.pop(smallest) + rest
    elif rest:
        groups["(other classes)" if groups else "(all classes)"] = rest
    return groups


def _require(part: str, classes: int) -> None:
    if classes < 2:
        raise InputError(
            f"The {part} part has {classes} classes with two different, readable images or more, "
            "and needs 2: add classes or images."
        )
