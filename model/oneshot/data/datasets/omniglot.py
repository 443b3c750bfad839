"""Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015), and this project's split of it."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from oneshot.config.schema import Image
from oneshot.data.cache import Alphabets, cached_part
from oneshot.data.datasets.archives import open_archive
from oneshot.data.datasets.downloads import BACKGROUND, EVALUATION, Download, obtain
from oneshot.data.splits import EvalSplit

DRAWERS = 20

VALIDATION = (
    "Angelic",
    "Atemayar_Qelisayer",
    "Aurek-Besh",
    "Avesta",
    "Keble",
    "Mongolian",
    "Oriya",
    "Sylheti",
    "Syriac_(Serto)",
    "ULOG",
)
MINIMAL = {
    "small1": ("Balinese", "Early_Aramaic", "Greek", "Korean", "Latin"),
    "small2": ("Greek", "Japanese_(katakana)", "Latin", "Sanskrit", "Tagalog"),
}
PAPER_DRAWERS = {"train": slice(8, 20), "validation": slice(4, 8), "test": slice(0, 4)}


def train_part(options: Image, data: Path | None) -> EvalSplit:
    return read_part(BACKGROUND, None, 964, options, data)


def validation_part(options: Image, data: Path | None) -> EvalSplit:
    return read_part(EVALUATION, VALIDATION, 277, options, data)


def read_part(
    file: Download,
    alphabets: Collection[str] | None,
    characters: int,
    options: Image,
    data: Path | None,
) -> EvalSplit:
    """The named alphabets of an archive, or all of them. No other picture in it is opened."""
    with open_archive(obtain(file, data)) as archive:
        tree: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for match in archive.matches(r"([^/]+)/(character\d+)/\d+_\d\d\.png"):
            if alphabets is None or match[1] in alphabets:
                tree[match[1]][match[2]].append(match.string)
        rows = [row for alphabet in tree.values() for row in alphabet.values()]
        if [len(row) for row in rows] != [DRAWERS] * characters:
            raise archive.damaged(
                f"it has {sum(map(len, rows)):,} drawings of {len(rows)} characters where "
                f"{DRAWERS} each of {characters} are needed"
            )

        def decode() -> Alphabets:
            for name in sorted(tree):
                files = [file for row in tree[name].values() for file in row]
                yield name, archive.drawings(files).unflatten(0, (-1, DRAWERS))

        names = [file for row in rows for file in row]
        return cached_part([names, archive.files.stamp(names)], options, decode)
