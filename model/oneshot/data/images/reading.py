"""The one reader of a user's images: for training, for a support and for queries."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from oneshot.config.schema import FORMAT1_LABELS
from oneshot.data.images.files import Files, Reason, Skipped, is_archive
from oneshot.data.images.labels.folders import by_folders, by_names
from oneshot.data.images.labels.label_file import SUFFIXES, by_label_file, is_label_file, own_part
from oneshot.data.images.labels.listing import Entry, Listing, skipped_lines
from oneshot.data.images.pictures import KNOWN, Encoded, UnreadableError
from oneshot.errors import InputError

RULES = "auto, folders, last-folder, names, regex:PATTERN or columns:IMAGE,LABEL"
FORMAT1_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp")
MOST_LABEL_FILES = 20  # with more, they are each image's notes


def list_images(path: Path | None, labels: str = "auto", support: bool = False) -> Listing:
    """`labels` is one of `RULES`. In a support, `LABEL.png` is a class."""
    if path is None:
        raise InputError('data.source is "images", which means your own: give --images PATH.')
    rule, _, detail = labels.partition(":")
    plain = labels in ("auto", "folders", "last-folder", "names", FORMAT1_LABELS)
    if not (plain or (detail and rule in ("regex", "columns"))):
        raise InputError(f"--labels is {labels!r}: use {RULES}.")
    columns = [each.strip().lower() for each in detail.split(",")] if rule == "columns" else []
    columns = ["_".join(each.replace("-", " ").split()) for each in columns]
    if not path.exists():
        raise InputError(f"{path} does not exist: give a folder, an archive or a CSV file.")
    if path.is_dir() or is_archive(path):
        listing = _list_set(path, rule, detail, columns, support)
    elif path.suffix.lower() in SUFFIXES:
        listing = by_label_file(Files(path.parent), path.name, columns)[0]
    else:
        raise InputError(f"{path} is not a folder, a zip, a tar or a CSV file: give one of those.")
    if not listing.entries:
        causes = " ".join(f"{line}." for line in skipped_lines(listing.skipped))
        raise InputError(f"{path} has no labelled image: check it, and --labels. {causes}".strip())
    return listing


def list_queries(path: Path) -> Listing:
    """Every image under a folder or in an archive, with no label."""
    files = Files.of(path)
    images, skipped = files.names()
    _require(images, path, skipped)
    return Listing(files, [Entry(name, "", "", "") for name in images], skipped)


def contents(
    listing: Listing, entries: Iterable[Entry], skipped: list[Skipped]
) -> Iterator[tuple[Entry, Encoded]]:
    """Each file in turn. One that cannot be read goes to `skipped`."""
    with listing.files.reader() as read:
        for each in entries:
            try:
                yield each, Encoded(each.name, read(each.name))
            except UnreadableError:
                skipped.append(Skipped(each.name, Reason.UNREADABLE))


def _list_set(path: Path, rule: str, detail: str, columns: list[str], support: bool) -> Listing:
    files = Files.of(path)
    images, others = files.names(FORMAT1_SUFFIXES) if rule == FORMAT1_LABELS else files.names()
    _require(images, path, others)
    if rule in ("names", "regex"):
        listing = by_names(files, images, detail) if detail else by_names(files, images)
    elif rule in ("auto", "columns"):
        listing, used = _by_file_or_folders(files, images, others, columns, support)
        others = [each for each in others if each.path not in used]
    else:
        listing = by_folders(files, images, "folders" if rule == FORMAT1_LABELS else rule, support)
    if not support and rule == "auto" and len({each.label for each in listing.entries}) < 2:
        found = by_names(files, images).entries
        example = f" It would give {found[0].name} the label {found[0].label}." if found else ""
        raise InputError(
            f"{path} has images, but no folders or label file that put them in classes: give each "
            f"class a folder, or if the labels are in the files' names, --labels names.{example}"
        )
    return replace(listing, skipped=sorted([*listing.skipped, *others]))


def _by_file_or_folders(
    files: Files, images: list[str], others: list[Skipped], columns: list[str], support: bool
) -> tuple[Listing, list[str]]:
    """The listing, and the label files that were used.

    They decide where the folders give no classes, or where they label most of the images.
    """
    names = [each.path for each in others if is_label_file(each.path)]
    depth = min((name.count("/") for name in names), default=0)
    names = [name for name in names if name.count("/") <= depth + 1]
    try:
        folders = by_folders(files, images, "auto", False)
        has_classes = len({each.label for each in folders.entries}) > 1 and not columns
    except InputError:
        has_classes = False
    found, problems = {}, []
    for name in names if len(names) <= MOST_LABEL_FILES else []:
        try:
            listing, named = by_label_file(files, name, columns, images)
            if named or not (has_classes or (support and not columns)):
                found[name] = listing
        except InputError as error:
            problems += [error] if columns or not name.lower().endswith(".txt") else []
    labelled = sum(len(listing.entries) for listing in found.values())
    if found and not (has_classes and 2 * labelled < len(images)):
        return _merged(found, images), list(found)
    if columns and not problems:
        raise InputError("--labels columns is for a label file, and there is none: give its path.")
    if problems and not has_classes and (columns or not support):
        raise problems[0]
    return by_folders(files, images, "auto", support), []


def _merged(found: dict[str, Listing], images: Sequence[str]) -> Listing:
    entries: dict[str, Entry] = {}
    for name, listing in found.items():
        for each in listing.entries:
            placed = replace(each, part=each.part or own_part(name))
            if entries.setdefault(each.name, placed).label != each.label:
                raise InputError(
                    f"{' and '.join(found)} give {each.name} different labels: "
                    "give the path of the right one in place of the folder."
                )
    skipped = [each for listing in found.values() for each in listing.skipped]
    known = entries.keys() | {each.path for each in skipped}
    skipped += [Skipped(name, Reason.NOT_LISTED) for name in images if name not in known]
    notes = [f"The labels are from {', '.join(found)}; --labels folders ignores that."]
    notes += [note for listing in found.values() for note in listing.warnings]
    listed = sorted(entries.values(), key=lambda each: each.name)
    return Listing(next(iter(found.values())).files, listed, skipped, notes)


def _require(images: Sequence[str], path: Path, skipped: Sequence[Skipped]) -> None:
    if not images:
        causes = " ".join(f"{line}." for line in skipped_lines(skipped))
        raise InputError(f"{path} has no {KNOWN} image in it: check the path. {causes}".strip())
