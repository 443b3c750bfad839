"""An example's picture, as a gallery tells it from others and as it keeps it."""

import hashlib
import io
import os
import unicodedata
from pathlib import Path

from oneshot.data.images.pictures import Encoded, Picture, as_picture, read_file
from oneshot.errors import InputError
from oneshot.inference.examples import Example

WHOLE_BYTES, REDUCED_SIDE = 200_000, 640
JPEG = b"\xff\xd8"


def stored_text(text: str) -> str:
    """`text` in NFC, with escapes for the bytes of a file's name that are no text."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def checked_label(label: str) -> str:
    if not (isinstance(label, str) and label.strip()):
        raise InputError(f"The label {label!r} is empty, or is not text: give another.")
    return stored_text(label)


def encoded(example: Example, white: int) -> Example:
    picture = example.picture
    checked_label(example.label)
    if isinstance(picture, str | os.PathLike):
        picture = Encoded(example.name, read_file(Path(picture)))
    elif not isinstance(picture, Encoded):
        as_picture(picture, white).save(file := io.BytesIO(), "PNG", compress_level=1)
        picture = Encoded(example.name, file.getvalue())
    return example._replace(picture=picture)


def key_of(example: Example) -> tuple[str, bytes]:
    assert isinstance(example.picture, Encoded)
    return stored_text(example.label), hashlib.sha256(example.picture.contents).digest()


def kept(picture: Picture, white: int) -> bytes:
    """Its pixels alone, upright and in 8 bits: no place, time or camera."""
    assert isinstance(picture, Encoded)
    pixels, large = as_picture(picture, white, REDUCED_SIDE), len(picture.contents) > WHOLE_BYTES
    pixels.info = {}
    if large or picture.contents.startswith(JPEG):
        pixels.thumbnail((REDUCED_SIDE,) * 2)
        pixels.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    else:
        pixels.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
