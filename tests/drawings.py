"""Folders of pictures for the tests."""

import io
import itertools
import zipfile

import numpy as np
import PIL.Image

from oneshot.data.datasets.archives import open_archive


def alphabet(data, name):
    """Omniglot's pictures of one alphabet, by character and then by drawer."""
    characters = {}
    with open_archive(next((data / "omniglot").glob("images_evaluation*"))) as archive:
        for match in archive.matches(rf"{name}/(character\d+)/\w+\.png"):
            picture = PIL.Image.open(io.BytesIO(archive.read(match.string)))
            characters.setdefault(match[1], []).append(picture.convert("L"))
    return characters


def scribble(name, variant=0):
    """A few dark blocks that depend on `name`, and a speck that depends on `variant`."""
    pixels = np.full((40, 40), 255, np.uint8)
    for y, x in np.random.default_rng(list(name.encode())).integers(2, 32, (4, 2)):
        pixels[y : y + 6, x : x + 6] = 0
    pixels[1 + variant // 38, 1 + variant % 38] = 0
    return PIL.Image.fromarray(pixels)


def write_classes(root, folders, each=3):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        for variant in range(each):
            scribble(folder, variant).save(root / folder / f"{variant}.png")
    return root


def write_alphabets(root, data, names, drawers=range(6)):
    """As `ALPHABET/CHARACTER/DRAWER.png`."""
    for name in names:
        for character, pictures in alphabet(data, name).items():
            (folder := root / name / character).mkdir(parents=True, exist_ok=True)
            for drawer in drawers:
                pictures[drawer].save(folder / f"{drawer}.png")
    return root


def write_photographs(root, archive, classes, each):
    """CIFAR-100's first few, as JPEG files."""
    with zipfile.ZipFile(archive) as zipped:
        names = sorted(name for name in zipped.namelist() if name.endswith(".png"))
        by_class = itertools.groupby(names, lambda name: name.split("/")[1])
        for label, files in itertools.islice(by_class, classes):
            (root / label).mkdir(parents=True)
            for number, name in enumerate(itertools.islice(files, each)):
                PIL.Image.open(zipped.open(name)).save(root / label / f"{number}.jpg", quality=95)
    return root
