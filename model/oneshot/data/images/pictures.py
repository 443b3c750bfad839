"""One picture, however it was saved, to the square canvas that `prepare` takes."""

import io
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.Image import Transpose

from oneshot.config.schema import Image
from oneshot.data.images.limits import MAX_FILE_BYTES, MAX_PIXELS
from oneshot.errors import InputError

# Pillow warns of odd metadata that we never read, and of sizes that we limit ourselves.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")

FORMATS = {
    "PNG": ".png",
    "JPEG": ".jpg .jpeg .jfif .jpe .mpo",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "GIF": ".gif",
    "PPM": ".pgm .ppm .pbm .pnm",
    "AVIF": ".avif",
    "HEIF": ".heic .heif .hif",
    "JPEG2000": ".jp2 .j2k",
    "TGA": ".tga",
}
SUFFIXES = tuple(" ".join(FORMATS.values()).split())
KNOWN = "PNG, JPEG, HEIC, AVIF, WebP, TIFF, BMP, GIF, PGM, PPM, JPEG 2000 or TGA"
DRAWING_SIDE = 105  # Omniglot's, so that its files read the same either way
DRAFT_SIDE = 512  # a larger JPEG is decoded at a half, a quarter or an eighth of its size
LONGEST_SIDE = 4096  # anything larger is reduced as soon as it is decoded
FAINT = 0.15  # of the strongest ink: anything fainter is paper grain or compression noise
BLANK = 12  # grey levels from a blank page's darkest pixel to its lightest
HOT = 1e-4  # the share of a black frame's pixels that may be bright
WHITES = 1, 255, 4095, 65535
OVERSHOOT = 1.25  # resampling and sharpening leave values above white
UPRIGHT = {  # by EXIF orientation
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Encoded:
    """A file's contents, as from an archive."""

    name: str
    contents: bytes


Picture = str | os.PathLike[str] | PIL.Image.Image | NDArray[Any] | Encoded
Pixels = NDArray[np.uint8]


class UnreadableError(InputError):
    """A file is not a picture, or is damaged."""


def as_picture(picture: Picture, white: int = 0, side: int = DRAFT_SIDE) -> PIL.Image.Image:
    """A path, a PIL image or an array `[height, width]` or `[height, width, channels]`."""
    if isinstance(picture, PIL.Image.Image):
        return _plain(picture, white)
    if isinstance(picture, np.ndarray):
        return _plain(_from_array(picture, white * (picture.dtype == np.uint16)), white)
    if isinstance(picture, Encoded):
        return decode(picture.contents, picture.name, white, side)
    return decode(read_file(Path(picture)), str(picture), white, side)


def read_file(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        if not (path.is_file() or path.is_dir()):  # a device or a pipe may never end
            raise UnreadableError(f"{path} is not an ordinary file: check the path.")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"Cannot read {path} ({error.strerror}): check the path.") from None


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of 1 GB for one file: shrink or remove it.")


def formats_for(contents: bytes, name: str = "A picture") -> list[str]:
    """Those for Pillow to try. HEIC's decoder is under the GPL, so it is an extra."""
    if not re.match(rb"....ftyp(he..|m[is]f1)(?!.{0,32}avi[fs])", contents, re.DOTALL):
        return [each for each in FORMATS if each != "HEIF"]
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise InputError(
            f"{name} is a HEIC file, whose decoder is under the GPL: convert it, or install this "
            'project as ".[heic]".'
        ) from None
    register_heif_opener()
    return ["HEIF"]


def decode(contents: bytes, name: str, white: int = 0, side: int = DRAFT_SIDE) -> PIL.Image.Image:
    """An upright, opaque picture in 8-bit grey or RGB. A JPEG may come as small as `side`."""
    formats = formats_for(contents, name)
    try:
        picture = PIL.Image.open(io.BytesIO(contents), formats=formats)
        if picture.width * picture.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        if picture.format in ("JPEG", "MPO"):
            picture.draft(None, (side, side))
        return _plain(picture, white)
    except PIL.Image.DecompressionBombError:
        raise InputError(
            f"{name} is over the limit of {MAX_PIXELS:,} pixels in an image: scale it down."
        ) from None
    except MemoryError:
        raise
    except Exception:  # each decoder has errors of its own
        raise UnreadableError(
            f"{name} is damaged, or not a {KNOWN} image: save it again."
        ) from None


def white_level(contents: bytes) -> int:
    """What white seems to be in a readable file of 16-bit or 32-bit whole numbers, or else 0."""
    picture = PIL.Image.open(io.BytesIO(contents), formats=formats_for(contents))
    return _usual_white(np.asarray(picture)) if picture.mode.startswith("I") else 0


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


def is_blank(picture: PIL.Image.Image) -> bool:
    """Whether it is of one shade, or black but for a few pixels, as from a covered lens."""
    counts = np.array(picture.convert("L").histogram())
    return bool(np.ptp(counts.nonzero()) < BLANK or counts[BLANK:].sum() < HOT * counts.sum())


def _ink(picture: PIL.Image.Image) -> PIL.Image.Image:
    """How far each pixel is from the paper, which is whatever shade the border has."""
    grey = picture.convert("L")
    pixels = np.asarray(grey)
    paper = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]))
    ink = np.abs(np.arange(256) - paper) / max(pixels.max() - paper, paper - pixels.min(), 1)
    return grey.point((255 * ink.clip(0, 1) * (ink >= FAINT)).round().tolist())


def _plain(picture: PIL.Image.Image, white: int) -> PIL.Image.Image:
    picture.load()  # which turns a TIFF upright, and drops its tag
    # `exif_transpose` also rewrites the other tags, and fails on those that phones mistype.
    turn = UPRIGHT.get(picture.getexif().get(0x0112, 1))
    if picture.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(_reduced(picture, "F")), posinf=0, neginf=0)
        picture = _from_array(values, white * (picture.mode != "F"))
    elif picture.has_transparency_data:
        picture = _reduced(picture, "RGBA")
        grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), 2, 0)
        # What is transparent counts as white, unless that would hide everything that is not.
        pale = (grey[alpha > alpha.max() // 2] > 200).all()
        behind = PIL.Image.new("RGBA", picture.size, "black" if pale else "white")
        picture = PIL.Image.alpha_composite(behind, picture)
    picture = _reduced(picture, "L" if picture.mode in ("1", "L") else "RGB")
    return picture if turn is None else picture.transpose(turn)


def _reduced(picture: PIL.Image.Image, mode: str) -> PIL.Image.Image:
    picture = picture if picture.mode == mode else picture.convert(mode)
    factor = -(-max(picture.size) // LONGEST_SIDE)
    return picture.reduce(factor) if factor > 1 else picture


def _from_array(array: NDArray[Any], white: int) -> PIL.Image.Image:
    array = array[:, :, 0] if array.shape[2:] == (1,) else array
    shaped = array.ndim == 2 or array.shape[2:] in ((3,), (4,))
    if not (shaped and array.size and array.dtype.kind in "buif" and np.isfinite(array).all()):
        raise InputError(
            f"An array of {array.dtype} with shape {array.shape} is not an image: give finite "
            "numbers as [height, width] or [height, width, 3 or 4]."
        )
    if array.dtype != np.uint8:
        array = (array * (255 / (white or _usual_white(array)))).clip(0, 255).round()
    return PIL.Image.fromarray(array.astype(np.uint8, copy=False))


def _usual_white(array: NDArray[Any]) -> int:
    """Wide types rarely say their range: the least usual one that holds all but a few values."""
    top = float(np.quantile(array.astype(np.float32), 0.999, method="lower") or array.max())
    return next((each for each in WHITES if top <= OVERSHOOT * each), int(top))
