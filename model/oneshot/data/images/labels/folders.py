"""Labels from the way that folders are laid out, or from the files' names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from oneshot.data.images.files import Files, Reason, Skipped
from oneshot.data.images.labels.listing import PARTS, Listing, entry, part_named, some
from oneshot.errors import InputError

CONTAINERS = {"images", "image", "imgs", "img", "photos", "pictures", "pics", "data", "jpegimages"}
NO_CLASSES = {*PARTS, "unlabelled", "unlabeled", "unsorted"} - {"train", "training", "dev"}
NUMBERED = r"([^/]+?)[\s._-]*\(?\d+\)?\.\w+$"

Paths = dict[str, list[str]]
"""Each image's folders."""


def by_folders(files: Files, images: Sequence[str], rule: str, support: bool) -> Listing:
    """`rule` is `auto`, `last-folder`, or `folders`, which infers the least.

    In a support, an image in no folder is a class of its own, and `A/b/1.png` is of class `A/b`.
    """
    paths, infer = {name: name.split("/")[:-1] for name in images}, rule != "folders"
    while _is_wrapped(paths, support, files):
        paths = {name: path[1:] for name, path in paths.items()}
    paths = _without_containers(paths) if infer else paths
    parts, entries, skipped = _take_parts(paths, infer), [], []
    for name, path in paths.items():
        part = parts.get(name, "")
        if parts and not part:
            skipped.append(Skipped(name, Reason.NO_PART))
        elif support and not path and not part:
            entries.append(entry(name, "", name.rpartition("/")[2].rpartition(".")[0], ""))
        elif not path:
            skipped.append(Skipped(name, Reason.NO_CLASS))
        elif infer and not support and path[-1].lower() in NO_CLASSES:
            skipped.append(Skipped(name, Reason.DOUBTFUL_CLASS))
        else:
            group = "" if rule == "last-folder" else "/".join(path[:-1])
            entries.append(entry(name, group, path[-1], part))
    groups = {each.group for each in entries}
    if not support and (both := next((e for e in entries if e.label in groups), None)):
        raise InputError(
            f"{both.name} lies beside folders of images, so {both.label} could be a class or a "
            "group: move it into one of them, or give --labels last-folder."
        )
    homes = defaultdict(set)
    for each in entries:
        homes[each.label.rpartition("/")[2]].add(each.group)
    repeated = [name for name, found in homes.items() if len(found) > 1]
    warning = (
        f"Folders of one name in different groups are read as different classes ({some(repeated)})."
        " If they are one class, give --labels last-folder."
    )
    return Listing(files, entries, skipped, [warning] if repeated else [])


def by_names(files: Files, images: Sequence[str], pattern: str = NUMBERED) -> Listing:
    """The label is the first group that `pattern` finds in the path."""
    try:
        search = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--labels has a pattern that is not valid ({error}): mend it.") from None
    if not search.groups:
        raise InputError("--labels has a pattern with no group: put brackets round the label.")
    entries, skipped = [], []
    for name in images:
        found = search.search(name)
        if found and found[1] and not (pattern == NUMBERED and _is_number(name)):
            part = next(filter(None, map(part_named, name.split("/")[-2::-1])), "")
            entries.append(entry(name, "", found[1], part))
        else:
            skipped.append(Skipped(name, Reason.NOT_IN_NAME))
    return Listing(files, entries, skipped)


def _is_number(name: str) -> bool:
    return name.rpartition("/")[2].rpartition(".")[0].isdigit()


def _is_wrapped(paths: Paths, support: bool, files: Files) -> bool:
    """Unzipping often leaves everything inside one folder more."""
    tops = {path[0] for path in paths.values() if path}
    if len(tops) != 1 or (support and not all(paths.values())):
        return False
    if support and files.archive:
        return True
    (top,) = tops
    return bool(_nested(paths)) and (not support or top.lower() in {*PARTS, *CONTAINERS})


def _without_containers(paths: Paths) -> Paths:
    """A folder that is alone in its parent says nothing, if it is named `images` or as all are."""
    children = defaultdict(set)
    for path in set(map(tuple, paths.values())):
        for depth, folder in enumerate(path):
            children[path[:depth]].add(folder)
    lasts = {path[-1].lower() for path in paths.values() if path}
    silent = CONTAINERS | (lasts if len(lasts) == 1 and len(children[()]) > 1 else set())
    if all(map(part_named, children[()])):  # then a name that all share is the only class's
        silent = CONTAINERS
    return {
        name: [
            folder
            for depth, folder in enumerate(path)
            if not depth or folder.lower() not in silent or len(children[tuple(path[:depth])]) > 1
        ]
        for name, path in paths.items()
    }


def _take_parts(paths: Paths, infer: bool) -> dict[str, str]:
    """Each image's part, which is taken out of its path. They lie above the classes, or below."""
    named = part_named if infer else lambda folder: PARTS.get(folder.lower(), "")
    tops = {path[0]: named(path[0]) for path in paths.values() if path}
    nested = {tops[top] for top in _nested(paths)} - {""}
    given = set(tops.values()) - {""} if infer else nested
    only_parts = infer and all(tops.values())
    if len(given) > 1 and (only_parts or ("train" in given and nested)):
        return {name: tops[path.pop(0)] for name, path in paths.items() if path}
    lasts = {named(path[-1]) if len(path) > 1 else "" for path in paths.values() if path}
    if infer and len(lasts) > 1 and all(lasts):
        return {name: named(path.pop()) for name, path in paths.items() if path}
    return {}


def _nested(paths: Paths) -> set[str]:
    """The top folders that have folders of images in them."""
    return {path[0] for path in paths.values() if len(path) > 1}
