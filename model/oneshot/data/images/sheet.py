"""Images as a network sees them, drawn for a person."""

import io
from collections.abc import Mapping
from pathlib import Path

import PIL.Image
from PIL import ImageDraw
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from hpo.files.outputs import SHEET, SHEET_MARK, output

CELL, GAP, CAPTION = 64, 4, 16
MOST_CLASSES, COLUMNS = 60, 2


def shown(image: Tensor) -> PIL.Image.Image:
    """A drawing is black on white."""
    pixels = 255 - image[0] if len(image) == 1 else image.permute(1, 2, 0)
    return PIL.Image.fromarray(pixels.numpy())


def png(image: Tensor) -> bytes:
    shown(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_sheet(samples: Mapping[str, Tensor], path: Path) -> int:
    """A row of images for each class, or for classes spread evenly; it says how many."""
    labels = sorted(samples)[:: -(-len(samples) // MOST_CLASSES)]
    width = max(len(samples[label]) for label in labels) * (CELL + GAP) + 4 * GAP
    height, rows = CAPTION + CELL + 2 * GAP, -(-len(labels) // COLUMNS)
    sheet = PIL.Image.new("RGB", (COLUMNS * width, rows * height + GAP), "#e3e7ec")
    for number, label in enumerate(labels):
        left, top = number // rows * width + GAP, number % rows * height + GAP
        caption = label.encode("ascii", "backslashreplace").decode()  # the font has no more
        ImageDraw.Draw(sheet).text((left, top), " ".join(caption.split())[-width // 7 :], "black")
        for place, image in enumerate(samples[label]):
            cell = shown(image).resize((CELL, CELL), PIL.Image.Resampling.NEAREST)
            sheet.paste(cell, (left + place * (CELL + GAP), top + CAPTION))
    (mark := PngInfo()).add_text("Software", SHEET_MARK)
    with output(path, SHEET) as draft:
        sheet.save(draft, "PNG", pnginfo=mark)
    return len(labels)
