"""Examples to embeddings. Each is the same whichever others are embedded with it."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.images.decoding import MOST_THREADS
from oneshot.data.images.files import Reason, Skipped
from oneshot.data.images.loading import as_input, opened
from oneshot.data.images.pictures import Picture, Pixels, UnreadableError, is_blank
from oneshot.data.signatures import thumbnail
from oneshot.errors import InputError
from oneshot.inference.examples import Example
from oneshot.inference.model import Model
from oneshot.metrics.heads import EXTRAS, extras
from oneshot.nn.devices import HOST

CHUNK = 32


@dataclass(frozen=True)
class Batch:
    examples: list[Example]
    descriptions: Tensor
    """On the host: each one's embedding, and then its `extras`."""
    blank: list[bool]
    """An empty page or a black frame is of no class."""
    thumbnails: list[Pixels | None]

    @property
    def embeddings(self) -> Tensor:
        return self.descriptions[:, :-EXTRAS]


def embed_examples(
    model: Model, examples: Iterable[Example], skipped: list[Skipped], thumbnails: bool = False
) -> Iterator[Batch]:
    """An optional example that cannot be read goes to `skipped`."""
    remaining, read = iter(examples), partial(_read, model.config, thumbnails)
    with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS)) as pool:
        while chunk := list(itertools.islice(remaining, CHUNK)):
            found = list(zip(chunk, pool.map(read, chunk), strict=True))
            skipped += [Skipped(each.name, Reason.UNREADABLE) for each, image in found if not image]
            if readable := [(each, *image) for each, image in found if image]:
                kept, images, blank, small = map(list, zip(*readable, strict=True))
                yield Batch(kept, _embed(model, torch.stack(images)), blank, small)


def embed_support(
    model: Model, examples: Iterable[Example], skipped: list[Skipped]
) -> Iterator[tuple[Example, Tensor]]:
    """Each with its description. A blank one is no example."""
    for batch in embed_examples(model, examples, skipped):
        rows = zip(batch.examples, batch.descriptions, batch.blank, strict=True)
        for each, description, blank in rows:
            if not blank:
                yield each, description
            elif each.optional:
                skipped.append(Skipped(each.name, Reason.BLANK))
            else:
                raise InputError(f"{each.name or 'A picture'} of {each.label} is blank: remove it.")


def extras_of(picture: Picture, config: Config) -> Tensor:
    return extras(as_input(opened(picture, config), config)[None])[0]


def _read(
    config: Config, thumbnails: bool, example: Example
) -> tuple[Tensor, bool, Pixels | None] | None:
    try:
        picture = opened(example.picture, config)
    except UnreadableError:
        if example.optional:
            return None
        raise
    return as_input(picture, config), is_blank(picture), thumbnail(picture) if thumbnails else None


def _embed(model: Model, images: Tensor) -> Tensor:
    """Every batch is filled to one size, since kernels round differently at different sizes."""
    size, count = CHUNK if model.device.is_gpu else model.network.batch, len(images)
    filled = torch.cat([images, images.new_zeros(-count % size, *images.shape[1:])])
    return torch.cat([model.scorer.embed(filled, size)[:count].to(HOST), extras(images)], 1)
