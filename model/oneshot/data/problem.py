"""All the data that a training can reach. The test part is not in it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from oneshot.config import Config
from oneshot.data import omniglot
from oneshot.data.glyphs import glyph_part
from oneshot.data.parts import Part, Pool
from oneshot.errors import InputError
from oneshot.images.collection import Collection, list_images
from oneshot.images.splitting import split_classes


@dataclass(frozen=True)
class Problem:
    train: Pool
    validation: Part
    split: dict[str, list[str]] = field(default_factory=dict)
    """For a user's images: the names of each part's classes."""

    @property
    def fingerprint(self) -> str:
        """Equal for two machines exactly when they hold the same drawings."""
        return hashlib.sha256((self.train.digest + self.validation.digest).encode()).hexdigest()[
            :16
        ]


def load_problem(config: Config, data: Path | None = None) -> Problem:
    """The config's data, from `data`: a user's images, or the folder that holds Omniglot."""
    options = config.data
    if options.source != "omniglot" and (options.alphabets, options.drawers) != ("all", "all"):
        raise InputError('Only Omniglot has subsets: set data.alphabets and data.drawers to "all".')
    if options.source == "images":
        listing = list_images(data)
        split = split_classes(listing.entries, options.split_seed)
        collection = Collection(listing, config.image)
        pool = collection.pool(split.parts["train"])
        return Problem(
            pool, collection.part("validation", split.parts["validation"]), split.labels()
        )
    if config.image.kind != "drawings":
        raise InputError(f'data.source is {options.source}, in ink: set image.kind to "drawings".')
    if options.source == "glyphs":
        return Problem(
            glyph_part("train", config.image).pool(), glyph_part("validation", config.image)
        )
    train = omniglot.train_part(config.image, data)
    validation = omniglot.validation_part(config.image, data)
    if options.alphabets != "all":
        train = train.with_groups(omniglot.MINIMAL[options.alphabets])
    if options.drawers == "paper":
        train = train.with_drawers(omniglot.PAPER_DRAWERS["train"])
        validation = validation.with_drawers(omniglot.PAPER_DRAWERS["validation"])
    return Problem(train.pool(), validation)
