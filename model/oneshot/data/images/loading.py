"""Pictures to the tensor that a network takes, with nothing cached."""

from collections.abc import Sequence

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.images.files import Files
from oneshot.data.images.pictures import DRAFT_SIDE, Encoded, Picture, as_picture, canvas
from oneshot.data.preprocess import prepare


def opened(picture: Picture, config: Config) -> PIL.Image.Image:
    """The decoded picture. For an encoder, a JPEG photograph is no larger than it needs to be."""
    small = config.pretrained and config.image.kind == "photographs"
    return as_picture(picture, config.image.white, config.encoder.size if small else DRAFT_SIDE)


def as_input(picture: PIL.Image.Image, config: Config) -> Tensor:
    """uint8 `[channels, size, size]`."""
    pixels = np.ascontiguousarray(canvas(picture, config.input))
    return prepare(torch.from_numpy(pixels)[None], config.input)[0]


def load_files(files: Files, names: Sequence[str], config: Config) -> Tensor:
    with files.reader() as read:
        return torch.stack([as_input(opened(Encoded(n, read(n)), config), config) for n in names])
