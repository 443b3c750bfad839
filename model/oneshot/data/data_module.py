"""All the data that a training can reach. The test part is not in it."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from oneshot.config.schema import Config
from oneshot.data.datasets import omniglot
from oneshot.data.datasets.glyphs import glyph_part
from oneshot.data.images.collection import Collection, task_tables
from oneshot.data.images.days import split_listing
from oneshot.data.images.files import Files
from oneshot.data.images.reading import list_images
from oneshot.data.images.splitting import shuffled
from oneshot.data.signatures import Seen
from oneshot.data.splits import EvalSplit, TrainSet
from oneshot.errors import InputError


@dataclass(frozen=True)
class DataModule:
    train: TrainSet
    validation: EvalSplit
    split: dict[str, list[str]] = field(default_factory=dict)
    """For a user's images: the names of each part's classes."""
    files: Files | None = None
    same_classes: bool = False

    @property
    def fingerprint(self) -> str:
        """Equal for two machines exactly when they hold the same drawings."""
        digests = self.train.digest + self.validation.digest
        return hashlib.sha256(digests.encode()).hexdigest()[:16]

    @property
    def seen(self) -> Seen:
        parts = self.train, self.validation.train_set()
        rows = [part.signatures[sorted(set(row))] for part in parts for row in part.rows()]
        return Seen(torch.cat(rows), torch.tensor([len(row) for row in rows]))

    def folds(self, count: int, pixels: bool = True) -> list["DataModule"]:
        """Itself, and then with shares of the training classes in the validation part's place.

        There are fewer than `count` if the classes run out. An encoder reads the files, so it does
        without the `pixels`, which these would hold a copy of.
        """
        train, folds = self.train, [self]
        usable = [n for n in _in_random_order(train) if train.count[n] > 1]
        if (count := min(count - 1, len(usable) // 2)) < 1 or self.same_classes:
            return folds
        parts = [train, self.validation.train_set()]
        if not pixels:
            parts = [replace(part, images=part.images[:, :0]) for part in parts]
        every = TrainSet.joined(*parts)
        usable = usable[: count * (len(every.count) - len(train.count))]
        for share in torch.tensor(usable).tensor_split(count):
            held_out = every.with_classes(chosen := sorted(share.tolist()))
            group_of = dict(zip(held_out.labels, map(str, held_out.group.tolist()), strict=True))
            classes = dict(zip(held_out.labels, held_out.rows(), strict=True))
            tables, names = task_tables(classes, group_of)
            part = EvalSplit(every.images, tables, "", every.signatures, names, every.files)
            rest = sorted(set(range(len(every.count))) - set(chosen))
            folds.append(replace(self, train=every.with_classes(rest), validation=part))
        return folds


def first_classes(train: TrainSet, each: int, most: int) -> TrainSet:
    """About `most` images, up to `each` of a class. Other folds choose mostly the same ones."""
    order = torch.tensor(_in_random_order(train), dtype=torch.long)
    kept = order[train.count[order].clamp(max=each).cumsum(0) <= max(most, 2 * each)]
    return train.with_classes(sorted(kept.tolist()), each)


def _in_random_order(train: TrainSet) -> list[int]:
    places = {label: place for place, label in enumerate(train.labels)}
    return [places[label] for label in shuffled(places)]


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
        listing = list_images(data, options.labels)
        split = split_listing(listing, options)
        collection = Collection(listing, config.image)
        own = collection.train_set(split.parts["train"])
        if options.same_classes:
            held_out = collection.across_days(split.parts["train"], split.parts["validation"])
        else:
            held_out = collection.part("validation", split.parts["validation"])
        return DataModule(own, held_out, split.labels(), listing.files, options.same_classes)
    if config.pretrained:
        raise InputError("A pretrained encoder is for your own images: give --images PATH.")
    if config.image.kind != "drawings":
        raise InputError(f'data.source is {options.source}, in ink: set image.kind to "drawings".')
    if options.source == "glyphs":
        train, validation = (glyph_part(part, config.image) for part in ("train", "validation"))
        return DataModule(train.train_set(), validation)
    train = omniglot.train_part(config.image, data)
    validation = omniglot.validation_part(config.image, data)
    if options.alphabets != "all":
        train = train.with_groups(omniglot.MINIMAL[options.alphabets])
    if options.drawers == "paper":
        train = train.with_drawers(omniglot.PAPER_DRAWERS["train"])
        validation = validation.with_drawers(omniglot.PAPER_DRAWERS["validation"])
    return DataModule(train.train_set(), validation)
