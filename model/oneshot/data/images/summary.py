"""What a set of images holds, to read before training. It opens the test part too."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.images.collection import Collection, eval_split
from oneshot.data.images.days import split_listing
from oneshot.data.images.files import Skipped
from oneshot.data.images.labels.listing import Entry, skipped_lines, some
from oneshot.data.images.reading import list_images
from oneshot.data.signatures import nearest

MOST_COMPARED = 20_000  # images, among which near-duplicates are sought
SHARED = 0.3  # of the smaller class's images, for two classes to be one
SHOWN = 8  # images of a class, for a contact sheet


@dataclass(frozen=True)
class Summary:
    sizes: dict[str, int]
    """Each class's images, without those that are skipped."""
    split: dict[str, list[str]]
    skipped: list[Skipped]
    warnings: list[str]
    description: list[str]
    samples: dict[str, Tensor]
    """Each class's first few images, as the paper's network sees them."""

    def lines(self) -> list[str]:
        warnings = [f"Warning: {each}" for each in self.warnings]
        return self.description + skipped_lines(self.skipped) + warnings

    def document(self) -> dict[str, Any]:
        return {
            "classes": len(self.sizes),
            "images": sum(self.sizes.values()),
            "skipped": [{"path": each.path, "reason": each.why} for each in self.skipped],
            "warnings": self.warnings,
            "labels": self.sizes,
            "split": self.split,
        }


def summary(path: Path, config: Config) -> Summary:
    """What the set holds. This decodes every image, and chooses nothing."""
    listing = list_images(path, config.data.labels)
    split = split_listing(listing, config.data)
    collection = Collection(listing, config.image)
    kept: list[Entry] = []
    parts, signatures, samples = [], [], dict[str, Tensor]()
    for name, entries in split.parts.items():
        decoded, classes = collection.read(entries)
        positions = [position for members in classes.values() for position in members]
        kept += [entries[position] for position in positions]
        signatures.append(decoded.signatures[positions])
        samples |= {label: decoded.images[members[:SHOWN]] for label, members in classes.items()}
        parts.append(f"  {name}: {len(classes):,} classes, {len(positions):,} images")
        if name != "train" and entries and not config.data.same_classes:
            ways = eval_split(name, entries, decoded, classes).ways
            parts[-1] += f"; tasks are {ways}-way, so chance is {1 / ways:.0%}"
    sizes, groups = Counter(each.label for each in kept), {each.group for each in kept} - {""}
    least, most = min(sizes.values()), max(sizes.values())
    description = [
        f"Found {len(kept):,} images of {len(sizes):,} classes"
        + (f" in {len(groups):,} groups" if groups else "")
        + (f", {most} of each." if least == most else f", {least} to {most} of each.")
        + (" A class with more images counts for no more in a score." if least < most else ""),
        f"Read as {config.image.kind} (image.kind)."
        + f" The paper's network sees them at {config.image.size} px (image.size).",
        f"Split: {split.how}.",
        *parts,
    ]
    skipped = sorted(listing.skipped + collection.skipped)
    warnings = [
        *listing.warnings,
        *(() if config.data.same_classes else _too_few(split.labels(), sizes)),
        *_alike_names(sizes),
        *_copies(kept, torch.cat(signatures), collection),
    ]
    by_label = dict(sorted(sizes.items()))
    return Summary(by_label, split.labels(), skipped, warnings, description, samples)


def _too_few(split: dict[str, list[str]], sizes: Counter[str]) -> Iterator[str]:
    if single := sorted(label for label, count in sizes.items() if count == 1):
        yield f"Classes with one image, which can only train ({len(single):,}): {some(single)}"
    if not split["test"]:
        yield (
            "With under ten classes none is kept for a test, so accuracy on new classes cannot be "
            "measured, and the validation error will flatter."
        )
    if not split["train"]:
        yield "No class is left to train on, so only a pretrained encoder can be used, as it is."


def _alike_names(sizes: Counter[str]) -> Iterator[str]:
    spellings = defaultdict(list)
    for label in sorted(sizes):
        spellings[re.sub(r"[\s_-]+", " ", label.casefold()).strip()].append(repr(label))
    if alike := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
        yield f"These may be one class under two names, as they are spelt alike: {some(alike)}"


def _copies(kept: Sequence[Entry], signatures: Tensor, collection: Collection) -> Iterator[str]:
    kind, every = collection.options.kind, collection.listing.entries
    step = -(-len(kept) // MOST_COMPARED)
    sample, signatures = kept[::step], signatures[::step]
    earlier = nearest(signatures, signatures, kind, earlier_only=True).tolist()
    if near := [(sample[n], sample[first]) for n, first in enumerate(earlier) if first >= 0]:
        among = f" among {len(sample):,} of the images" if step > 1 else ""
        names = [f"{a.name} (like {b.name})" for a, b in near]
        yield f"Near-duplicates{among}, which make a class seem easy ({len(near):,}): {some(names)}"
    by_name, sizes = {each.name: each for each in every}, Counter(each.label for each in every)
    exact = [(by_name[copy], by_name[first]) for copy, first in collection.originals.items()]
    across = ((a.label, b.label) for a, b in near + exact if a.label != b.label)
    shared = Counter(tuple(sorted(pair)) for pair in across)
    same = [
        " and ".join(pair)
        for pair, count in shared.items()
        if count >= SHARED * min(sizes[label] for label in pair)
    ]
    if same:
        yield f"These may be one class under two names, as they share images: {some(same)}"
