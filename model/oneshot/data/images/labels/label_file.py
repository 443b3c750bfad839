"""Labels from a CSV file."""

import posixpath
from collections.abc import Sequence

from oneshot.data.images.files import Files, Reason, Skipped
from oneshot.data.images.labels.listing import Entry, Listing, entry, part_named
from oneshot.data.images.labels.table_file import Finder, Table, read_rows
from oneshot.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt")
PATHS = ("path", "file", "filename", "file_name", "filepath", "image", "image_id", "image_path")
LABELS = (
    *("label", "class", "labels", "class_name", "classname", "category", "identity", "person"),
    *("species", "breed", "product", "individual_id", "target", "class_id", "label_id"),
)
SPLITS = ("split", "set", "part", "subset", "partition")


def by_label_file(
    files: Files, name: str, columns: Sequence[str] = (), images: Sequence[str] | None = None
) -> tuple[Listing, bool]:
    """The listing, and whether a header named the labels. `images` are those of a whole set."""
    find, title = Finder(files, name, images), name if images else str(files.root / name)
    with files.reader() as read:
        table = read_rows(read(name), title, find, (*PATHS, *LABELS, "id", *columns))
    path, label = _chosen(table, columns) if columns else _inferred(table)
    group, split = (table.column(names, (path, label)) for names in (["group"], SPLITS))
    if split is not None:  # a column that is empty, or that only looks like it, is not one
        given = [cells[split] for _, cells in table.rows]
        sure = any(given) if table.header[split] == "split" else all(map(part_named, given))
        split = split if sure else None
    entries: dict[str, Entry] = {}
    skipped = []
    for line, cells in table.rows:
        where = f"line {line} of {title}"
        if not (file := find(cells[path])):
            skipped.append(Skipped(cells[path], Reason.MISSING, where))
        elif not cells[label]:
            skipped.append(Skipped(file, Reason.NO_LABEL, where))
        else:
            part = "" if split is None else _part(cells[split], file, where)
            found = entry(file, "" if group is None else cells[group], cells[label], part)
            if entries.setdefault(file, found) != found:
                raise InputError(f"L{where[1:]} lists {file} again, differently: keep one line.")
    listed = sorted(entries.values(), key=lambda each: each.name)
    named = bool(table.header) and table.header[label] in LABELS
    return Listing(files, listed, skipped, table.warnings), named


def own_part(label_file: str) -> str:
    """The part that a label file is of, by its name or its folder's."""
    names = label_file.split("/")[::-1][:2]
    return next(filter(None, map(part_named, names)), "")


def is_label_file(name: str) -> bool:
    """Whether it may hold labels, which a competition's sample submission does not."""
    last = posixpath.basename(name).lower()
    return last.endswith(SUFFIXES) and "submission" not in last


def _inferred(table: Table) -> tuple[int, int]:
    usual = table.column(PATHS)
    path = usual if usual in table.files else table.files[0]
    assert path is not None
    taken = [path, table.column(["group"]), table.column(SPLITS)]
    filled = [n for n in range(table.width) if any(cells[n] for _, cells in table.rows)]
    others = [n for n in filled if n not in taken and (not table.header or table.header[n])]
    label = table.column(LABELS, [path])
    if label is None and len(others) != 1:
        raise InputError(
            f"{table.title} does not say which of its columns ({table.names}) holds the labels: "
            "name that one `label`, or give --labels columns:IMAGE,LABEL."
        )
    return path, others[0] if label is None else label


def _chosen(table: Table, columns: Sequence[str]) -> tuple[int, int]:
    numbers = {str(n + 1): n for n in range(table.width)}
    found = [numbers.get(name, table.column([name])) for name in columns]
    if len(found) != 2 or found[0] is None or found[1] is None:
        raise InputError(
            f"--labels columns:{','.join(columns)} does not name two columns of {table.title}: "
            f"give the images' and the labels', from {table.names}."
        )
    return found[0], found[1]


def _part(cell: str, file: str, where: str) -> str:
    if not cell:
        raise InputError(
            f"{file} has no split on {where}: fill in every row's, or drop the column."
        )
    if not part_named(cell):
        raise InputError(f"L{where[1:]} has the split {cell!r}: use train, val or test.")
    return part_named(cell)
