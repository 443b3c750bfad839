"""A test alphabet, saved again in each form in which people have images."""

import struct
import zlib

import numpy as np
import PIL.Image
import pytest
from PIL import ImageOps

import oneshot
from oneshot.config.schema import Config
from oneshot.data.images.pictures import as_picture, canvas, decode
from tests.drawings import alphabet, scribble


def transparent(picture, colour):
    layer = PIL.Image.new("RGBA", picture.size, colour)
    layer.putalpha(ImageOps.invert(picture))
    return layer


def turned():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    return {"exif": exif}


def sixteen_bit(picture):
    return PIL.Image.fromarray(np.asarray(picture).astype(np.uint16) * 257)


def same(picture):
    return picture


LOSSLESS = {
    "one-bit.png": (lambda p: p.convert("1"), {}),
    "colour.PNG": (lambda p: p.convert("RGB"), {}),
    "blue-on-cream.png": (lambda p: ImageOps.colorize(p, "navy", "cornsilk"), {}),
    "palette.png": (lambda p: p.convert("P"), {}),
    "keyed.png": (lambda p: p.convert("P"), {"transparency": 255}),
    "16-bit.png": (sixteen_bit, {}),
    "16-bit.tiff": (sixteen_bit, {}),
    "transparent.png": (lambda p: transparent(p, "black"), {}),
    "white-on-transparent.png": (lambda p: transparent(p, "white"), {}),
    "light-on-dark.png": (ImageOps.invert, {}),
    "exif.png": (lambda p: p.rotate(90), turned()),
    "exif.tif": (lambda p: p.rotate(90), turned()),
    "文字 ñ.BMP": (same, {}),
    "cmyk.TIFF": (lambda p: p.convert("CMYK"), {"compression": "tiff_lzw"}),
    "lossless.webp": (same, {"lossless": True}),
}
LOSSY = {
    "grey.jpg": (same, {"quality": 60}),
    "exif.JPEG": (lambda p: p.rotate(90).convert("RGB"), turned()),
    "lossy.webp": (same, {}),
    "small.png": (lambda p: p.resize((56, 56)), {}),
    "large.jpg": (lambda p: p.resize((400, 400)), {}),
    "wide-page.png": (lambda p: ImageOps.expand(p, (150, 10, 30, 0), 255), {}),
}


@pytest.fixture(scope="module")
def characters(data):
    return dict(list(alphabet(data, "Gurmukhi").items())[:30])


@pytest.fixture(scope="module")
def labels_in(characters, omniglot_model, tmp_path_factory):
    """Drawer 1 is the support and ten others ask, all saved in the one form."""
    model = oneshot.load(omniglot_model)

    def classify(form, change, options):
        folder, files = tmp_path_factory.mktemp("form"), {}
        for label, pictures in characters.items():
            files[label] = [folder / f"{label}-{drawer}-{form}" for drawer in range(11)]
            for picture, file in zip(pictures, files[label], strict=False):
                change(picture).save(file, **options)
        queries = [file for each in files.values() for file in each[1:]]
        answers = model.classify(queries, {label: each[0] for label, each in files.items()})
        return np.array([answer.label for answer in answers])

    return classify, classify("clean.png", same, {}), np.repeat(list(characters), 10)


@pytest.mark.parametrize("form", LOSSLESS)
def test_a_lossless_form_gives_the_clean_canvas(characters, tmp_path, form):
    (change, options), drawings = LOSSLESS[form], Config.of({}).image
    for picture, *_ in characters.values():
        change(picture).save(tmp_path / form, **options)
        assert (canvas(as_picture(tmp_path / form), drawings) == canvas(picture, drawings)).all()


@pytest.mark.parametrize("form", LOSSY)
def test_a_lossy_form_is_within_two_points(labels_in, form):
    classify, clean, truth = labels_in
    assert (clean == truth).mean() > 0.6
    right = (classify(form, *LOSSY[form]) == truth).sum()
    assert abs(right - (clean == truth).sum()) <= 0.02 * len(truth)


@pytest.mark.parametrize("kept", [0, 10, 60])
def test_a_cut_file_is_named(tmp_path, kept):
    scribble("a").save(tmp_path / "a.png")
    with pytest.raises(oneshot.InputError, match=r"cut\.png is damaged"):
        decode((tmp_path / "a.png").read_bytes()[:kept], "cut.png")


def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path):
    scribble("a").save(tmp_path / "a.png")
    contents = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 11_000, 11_000) + contents[24:29]
    claimed = contents[:12] + header + struct.pack(">I", zlib.crc32(header)) + contents[33:]
    with pytest.raises(oneshot.InputError, match="over the limit of 120,000,000 pixels"):
        decode(claimed, "big.png")
