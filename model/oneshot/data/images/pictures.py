"""One picture, however it was saved, to the square canvas that `prepare` takes."""

import io
import os
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageOps

from oneshot.config.schema import Image
from oneshot.data.images.limits import MAX_FILE_BYTES, MAX_PIXELS
from oneshot.errors import InputError

Picture = str | os.PathLike[str] | PIL.Image.Image | NDArray[Any]
Pixels = NDArray[np.uint8]

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp")
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
DRAWING_SIDE = 105  # Omniglot's, so that its files read the same either way
DRAFT_SIDE = 512  # a larger JPEG is decoded at a half, a quarter or an eighth of its size
FAINT = 0.15  # of the strongest ink: anything fainter is paper grain or compression noise


class UnreadableError(InputError):
    """A file is not a picture, or is damaged."""


def as_picture(picture: Picture) -> PIL.Image.Image:
    """A path, a PIL image or an array `[height, width]` or `[height, width, channels]`."""
    if isinstance(picture, PIL.Image.Image):
        return _plain(picture)
    if isinstance(picture, np.ndarray):
        return _plain(_from_array(picture))
    return decode(read_file(Path(picture)), str(picture))


def read_file(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"Cannot read {path} ({error.strerror}): check the path.") from None


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of 1 GB for one file: shrink or remove it.")


def decode(contents: bytes, name: str) -> PIL.Image.Image:
    """An upright, opaque picture in 8-bit grey or RGB."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about sizes and odd metadata
            picture = PIL.Image.open(io.BytesIO(contents), formats=FORMATS)
            if picture.width * picture.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            picture.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
            return _plain(picture)
    except PIL.Image.DecompressionBombError:
        raise InputError(
            f"{name} is over the limit of {MAX_PIXELS:,} pixels in an image: scale it down."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, struct.error):
        raise UnreadableError(
            f"{name} is damaged, or not a PNG, JPEG, BMP, TIFF or WebP image: save it again."
        ) from None


def canvas(picture: PIL.Image.Image, options: Image) -> Pixels:
    """`[3, size, size]` for a photograph, and `[1, 105, 105]` with ink as 255 for a drawing."""
    if options.kind == "photographs":
        square = picture.convert("RGB").resize((options.size,) * 2, PIL.Image.Resampling.BICUBIC)
        return np.array(square).transpose(2, 0, 1)
    ink = _ink(picture)
    if options.centre and max(ink.size) > DRAWING_SIDE:
        ink = ink.crop(ink.getbbox())
    side = max(ink.size)
    ink = ink.resize([max(1, round(DRAWING_SIDE * length / side)) for length in ink.size])
    return np.array(ImageOps.pad(ink, (DRAWING_SIDE,) * 2))[None]


def is_drawing(picture: PIL.Image.Image) -> bool:
    """Whether most of it is one plain background."""
    return bool((np.asarray(_ink(picture)) == 0).mean() > 0.6)


def _ink(picture: PIL.Image.Image) -> PIL.Image.Image:
    """How far each pixel is from the paper, which is whatever shade the border has."""
    grey = picture.convert("L")
    pixels = np.asarray(grey)
    paper = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]))
    ink = np.abs(np.arange(256) - paper) / max(pixels.max() - paper, paper - pixels.min(), 1)
    return grey.point((255 * ink.clip(0, 1) * (ink >= FAINT)).round().tolist())


def _plain(picture: PIL.Image.Image) -> PIL.Image.Image:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        picture = _from_array(np.asarray(picture))
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), 2, 0)
        # What is transparent counts as white, unless that would hide everything that is not.
        pale = (grey[alpha > 127] > 200).all()
        behind = PIL.Image.new("RGBA", picture.size, "black" if pale else "white")
        picture = PIL.Image.alpha_composite(behind, picture)
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _from_array(array: NDArray[Any]) -> PIL.Image.Image:
    array = array[:, :, 0] if array.shape[2:] == (1,) else array
    shaped = array.ndim == 2 or array.shape[2:] in ((3,), (4,))
    if not (shaped and array.size and array.dtype.kind in "buif" and np.isfinite(array).all()):
        raise InputError(
            f"An array of {array.dtype} with shape {array.shape} is not an image: give finite "
            "numbers as [height, width] or [height, width, 3 or 4]."
        )
    if array.dtype != np.uint8:
        # Wide types rarely say their range: take the least usual one that holds the values.
        top = float(array.max())
        full = next((each for each in (1, 255, 4095, 65535) if top <= each), top)
        array = (array.clip(0) * (255 / full)).round().astype(np.uint8)
    return PIL.Image.fromarray(array)
