"""What the training part of a set of images is like, from a sample of it."""

import statistics
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oneshot.data.images.collection import list_images
from oneshot.data.images.pictures import UnreadableError, decode, is_drawing
from oneshot.data.images.splitting import shuffled, split_classes

SAMPLE = 60


@dataclass(frozen=True)
class DatasetStats:
    images: int
    classes: int
    per_class: int
    drawings: bool
    side: float
    aspect: float


def inspect_dataset(path: Path, seed: int) -> DatasetStats:
    listing = list_images(path)
    train = split_classes(listing.entries, seed).parts["train"]
    sizes, drawn, sides, aspects = Counter(each.label for each in train), [], [32], [1.0]
    with listing.files.reader() as read:
        for name in shuffled(each.name for each in train)[:SAMPLE]:
            with suppress(UnreadableError):
                picture = decode(read(name), name)
                sides.append(max(picture.size))
                aspects.append(max(picture.size) / min(picture.size))
                drawn.append(is_drawing(picture))
    return DatasetStats(
        images=len(train),
        classes=len(sizes),
        per_class=statistics.median_low(sizes.values()) if sizes else 0,
        drawings=2 * sum(drawn) > len(drawn),
        side=statistics.median(sides),
        aspect=statistics.median(aspects),
    )
