"""What a set of images holds, to read before training. It opens the test part too."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from oneshot.config.schema import WAYS, Config
from oneshot.data.images.collection import Collection, list_images
from oneshot.data.images.splitting import split_classes

NAMED = 10  # files of each kind of trouble


def summary(path: Path, config: Config) -> list[str]:
    """What was found, skipped and chosen. It decodes every image, and chooses nothing."""
    listing = list_images(path)
    split = split_classes(listing.entries, config.data.split_seed)
    collection = Collection(listing, config.image)
    train = collection.train_set(split.parts["train"])
    held = {name: collection.part(name, split.parts[name]) for name in ("validation", "test")}
    sizes = Counter(each.label for each in listing.entries)
    groups = {each.group for each in listing.entries} - {""}
    least, most = min(sizes.values()), max(sizes.values())
    lines = [
        f"Found {len(listing.entries):,} images of {len(sizes):,} classes"
        + (f" in {len(groups):,} groups" if groups else "")
        + (f", {most} of each." if least == most else f", {least} to {most} of each.")
        + (" Every class weighs the same in training and scoring." if least < most else ""),
        f"Read as {config.image.kind} at {config.image.size} px (image.kind, image.size).",
        f"Split: {split.how}.",
        f"  train: {len(train.count):,} classes, {len(train.members):,} images",
    ]
    for name, part in held.items():
        tables = part.groups.values()
        ways = min(WAYS, *map(len, tables))
        images = sum(len(table.unique()) for table in tables)
        lines.append(
            f"  {name}: {sum(map(len, tables)):,} classes, {images:,} images; "
            f"tasks are {ways}-way, so chance is {1 / ways:.0%}"
        )
    troubles = {
        "Classes with one image, which can only train": [c for c, n in sizes.items() if n == 1],
        "Skipped, not an image in a class's folder": listing.skipped,
        "Skipped, unreadable": collection.unreadable,
        "Skipped, duplicates": [f"{copy} (of {first})" for copy, first in collection.copies],
    }
    return lines + [f"{title} ({len(n):,}): {some(n)}" for title, n in troubles.items() if n]


def some(names: Sequence[str]) -> str:
    more = f", and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
