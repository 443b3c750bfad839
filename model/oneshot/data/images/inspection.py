"""What a set of images is like, from a sample of those that are not for the test."""

import statistics
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oneshot.config.schema import Data
from oneshot.data.images.days import split_listing
from oneshot.data.images.pictures import UnreadableError, decode, is_drawing, white_level
from oneshot.data.images.reading import list_images
from oneshot.data.images.splitting import shuffled

SAMPLE = 60


@dataclass(frozen=True)
class DatasetStats:
    """The counts are of the training part."""

    images: int
    classes: int
    per_class: int
    drawings: bool
    side: float
    aspect: float
    white: int
    split: dict[str, list[str]]


def inspect_dataset(path: Path, options: Data) -> DatasetStats:
    listing = list_images(path, options.labels)
    split = split_listing(listing, options)
    train = split.parts["train"]
    sizes, drawn, sides, aspects = Counter(each.label for each in train), [], [32], [1.0]
    whites = [0]
    with listing.files.reader() as read:
        for name in shuffled(each.name for each in train or split.parts["validation"])[:SAMPLE]:
            with suppress(UnreadableError):
                picture = decode(contents := read(name), name)
                sides.append(max(picture.size))
                aspects.append(max(picture.size) / min(picture.size))
                drawn.append(is_drawing(picture))
                whites.append(white_level(contents))
    return DatasetStats(
        images=len(train),
        classes=len(sizes),
        per_class=statistics.median_low(sizes.values()) if sizes else 0,
        drawings=2 * sum(drawn) > len(drawn),
        side=statistics.median(sides),
        aspect=statistics.median(aspects),
        white=max(whites),
        split=split.labels(),
    )
