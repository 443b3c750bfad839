"""A user's images as the parts that training and scoring take."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from oneshot.config.schema import WAYS, Image
from oneshot.data.images.decoding import decode_all
from oneshot.data.images.listing import Entry, Listing, list_folders
from oneshot.data.images.manifest import list_manifest
from oneshot.data.images.splitting import LEAST, shuffled
from oneshot.data.splits import EvalSplit, TrainSet
from oneshot.errors import InputError

MOST_SCORED = {"validation": 500, "test": 2000}  # classes
TABLE_CLASSES, TABLE_IMAGES, MOST_DRAWERS = 60, 1200, 100  # a table scores all pairs of its images


def list_images(path: Path | None) -> Listing:
    if path is None:
        raise InputError('data.source is "images", which means your own: give --images PATH.')
    if not path.exists():
        raise InputError(f"{path} does not exist: give a folder, a zip or a CSV file of images.")
    if path.is_dir() or path.suffix.lower() == ".zip":
        return list_folders(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return list_manifest(path)
    raise InputError(f"{path} is not a folder, a .zip or a .csv file: give one of those.")


@dataclass
class Collection:
    """Reads parts in turn, leaving out each image that is a copy of one that it has read."""

    listing: Listing
    options: Image
    unreadable: list[str] = field(default_factory=list)
    copies: list[tuple[str, str]] = field(default_factory=list)
    """Each file that was left out, and the file that it is a copy of."""
    _first: dict[int, str] = field(default_factory=dict)

    def train_set(self, entries: Sequence[Entry]) -> TrainSet:
        images, classes, digest = self.read(entries)
        _require("train", sum(len(members) > 1 for members in classes.values()))
        groups = list(_groups(entries, list(classes), 2).values())
        rows = [classes[label] for labels in groups for label in labels]
        return TrainSet(
            images=images,
            members=torch.tensor(list(itertools.chain(*rows))),
            count=torch.tensor([len(row) for row in rows]),
            group=torch.tensor([number for number, labels in enumerate(groups) for _ in labels]),
            digest=digest,
        )

    def part(self, name: str, entries: Sequence[Entry]) -> EvalSplit:
        """The validation or test part. A class with one image cannot make a task."""
        images, classes, digest = self.read(entries)
        usable = [label for label in classes if len(classes[label]) > 1][: MOST_SCORED[name]]
        _require(name, len(usable))
        tables, names = {}, {}
        for group, members in _groups(entries, usable, WAYS).items():
            pieces = -(-len(members) // TABLE_CLASSES)
            for piece in range(pieces):
                title = group + (f" ({piece + 1} of {pieces})" if pieces > 1 else "")
                names[title] = members[piece::pieces]
                rows = [classes[label] for label in names[title]]
                width = min(max(map(len, rows)), TABLE_IMAGES // len(rows), MOST_DRAWERS)
                tables[title] = torch.tensor([[r[i % len(r)] for i in range(width)] for r in rows])
        return EvalSplit(images, tables, digest, names)

    def read(self, entries: Sequence[Entry]) -> tuple[torch.Tensor, dict[str, list[int]], str]:
        """The images, each class's positions among them in a random order, and a hash of both."""
        decoded = decode_all(self.listing.files, [each.name for each in entries], self.options)
        classes = defaultdict(list)
        for position, (each, pixel_hash) in enumerate(zip(entries, decoded.hashes, strict=True)):
            if not pixel_hash:
                self.unreadable.append(each.name)
            elif (first := self._first.setdefault(pixel_hash, each.name)) != each.name:
                self.copies.append((each.name, first))
            else:
                classes[each.label].append(position)
        ordered = {
            label: sorted(classes[label], key=decoded.hashes.__getitem__)
            for label in shuffled(classes)
        }
        labels = ascii([(label, len(members)) for label, members in ordered.items()])
        return (
            decoded.images,
            ordered,
            hashlib.sha256((decoded.digest + labels).encode()).hexdigest(),
        )


def _groups(entries: Sequence[Entry], labels: Sequence[str], least: int) -> dict[str, list[str]]:
    """The classes by group, with groups of fewer than `least` put together."""
    group_of, found = {each.label: each.group for each in entries}, defaultdict(list)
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
    if classes < LEAST[part]:
        raise InputError(
            f"The {part} part has {classes} classes with two different, readable images or more, "
            f"and needs {LEAST[part]}: add classes or images."
        )
