"""All the data that a training can reach. The test part is not in it."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from oneshot.config.schema import Config
from oneshot.data.datasets import omniglot
from oneshot.data.datasets.glyphs import glyph_part
from oneshot.data.images.collection import Collection, list_images
from oneshot.data.images.splitting import split_classes
from oneshot.data.splits import EvalSplit, TrainSet
from oneshot.errors import InputError


@dataclass(frozen=True)
class DataModule:
    train: TrainSet
    validation: EvalSplit
    split: dict[str, list[str]] = field(default_factory=dict)
    """For a user's images: the names of each part's classes."""

    @property
    def fingerprint(self) -> str:
        """Equal for two machines exactly when they hold the same drawings."""
        return hashlib.sha256((self.train.digest + self.validation.digest).encode()).hexdigest()[
            :16
        ]


def load_data(config: Config, data: Path | None = None) -> DataModule:
    """The config's data, from `data`: a user's images, or the folder that holds Omniglot."""
    dataset = _held_apart(config, data)
    if not config.data.with_validation:
        return dataset
    return replace(dataset, train=dataset.train.joined(dataset.validation.train_set()))


def _held_apart(config: Config, data: Path | None) -> DataModule:
    options = config.data
    if options.source != "omniglot" and (options.alphabets, options.drawers) != ("all", "all"):
        raise InputError('Only Omniglot has subsets: set data.alphabets and data.drawers to "all".')
    if options.source == "images":
        listing = list_images(data)
        split = split_classes(listing.entries, options.split_seed)
        collection = Collection(listing, config.image)
        own = collection.train_set(split.parts["train"])
        return DataModule(
            own, collection.part("validation", split.parts["validation"]), split.labels()
        )
    if config.image.kind != "drawings":
        raise InputError(f'data.source is {options.source}, in ink: set image.kind to "drawings".')
    if options.source == "glyphs":
        return DataModule(
            glyph_part("train", config.image).train_set(), glyph_part("validation", config.image)
        )
    train = omniglot.train_part(config.image, data)
    validation = omniglot.validation_part(config.image, data)
    if options.alphabets != "all":
        train = train.with_groups(omniglot.MINIMAL[options.alphabets])
    if options.drawers == "paper":
        train = train.with_drawers(omniglot.PAPER_DRAWERS["train"])
        validation = validation.with_drawers(omniglot.PAPER_DRAWERS["validation"])
    return DataModule(train.train_set(), validation)
