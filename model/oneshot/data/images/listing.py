"""Which image belongs to which class, read from the way that the folders are laid out."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from oneshot.data.images.files import Files
from oneshot.errors import InputError

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    label: str
    """The class. Within a group it is `group/class`, since two groups may use one name."""
    group: str
    part: str
    """Where the user put it, if anywhere."""


@dataclass(frozen=True)
class Listing:
    files: Files
    entries: list[Entry]
    skipped: list[str]
    """Files that are not images, or are in no class's folder."""


def entry(name: str, group: str, label: str, part: str) -> Entry:
    group, label = (unicodedata.normalize("NFC", text) for text in (group, label))
    return Entry(name, f"{group}/{label}" if group else label, group, part)


def list_folders(root: Path) -> Listing:
    files = Files(root)
    images, skipped = files.names()
    paths = {name: name.split("/")[:-1] for name in images}
    # Unzipping often leaves everything inside one folder more.
    while len({path[0] for path in paths.values() if path}) == 1 and _nested(paths):
        paths = {name: path[1:] for name, path in paths.items()}
    given = {PARTS.get(top.lower()) for top in _nested(paths)} - {None}
    ready_made = "train" in given and len(given) > 1
    entries = []
    for name, path in paths.items():
        part = PARTS.get(path.pop(0).lower(), "") if ready_made and path else ""
        if path and (part or not ready_made):
            entries.append(entry(name, "/".join(path[:-1]), path[-1], part))
        else:
            skipped.append(name)
    if not entries:
        found = (
            "images but no folders of them" if images else "no PNG, JPEG, BMP, TIFF or WebP image"
        )
        raise InputError(f"{root} has {found}: put each class's images in a folder of its own.")
    groups = {each.group for each in entries}
    if both := next((each for each in entries if each.label in groups), None):
        raise InputError(
            f"{both.name} lies beside folders of images, so {both.label} could be a class or a "
            "group: move it into one of them, or their images out."
        )
    return Listing(files, entries, sorted(skipped))


def _nested(paths: dict[str, list[str]]) -> set[str]:
    """The top folders that have folders of images in them."""
    return {path[0] for path in paths.values() if len(path) > 1}
