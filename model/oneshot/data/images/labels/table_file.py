"""A CSV file that names images, as spreadsheets and data sets have them."""

import csv
import io
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oneshot.data.images.files import Files, check_count
from oneshot.data.images.labels.listing import part_named
from oneshot.data.images.pictures import SUFFIXES
from oneshot.data.images.text import decoded
from oneshot.errors import InputError

SAMPLED_ROWS = 200  # these decide the delimiter, the header and the columns

Rows = list[tuple[int, list[str]]]
"""Each row's cells, with its line's number."""


class Finder:
    """The file that a cell names: a path from the table's folder, or any ending of an image's."""

    def __init__(self, files: Files, table: str, images: Sequence[str] | None = None) -> None:
        """Without `images`, the folder is searched only if a plain path is not enough."""
        self.files, self.table, self.images = files, table, images
        self.folder = posixpath.dirname(table)

    def exact(self, cell: str) -> str | None:
        name = posixpath.join(self.folder, cell.replace("\\", "/").removeprefix("./"))
        if self.images is not None:
            return name if name in self._known else None
        try:
            return name if cell and (self.files.root / name).is_file() else None
        except (OSError, ValueError):  # a cell too long or too odd for a path
            return None

    def __call__(self, cell: str) -> str | None:
        if found := self.exact(cell):
            return found
        wanted = _key(cell.replace("\\", "/")).split("/")

        def fits(name: str) -> bool:
            """One path ends the other, as when it was written on another machine."""
            pairs = zip(_key(name).split("/")[-2::-1], wanted[-2::-1], strict=False)
            return all(ours == theirs for ours, theirs in pairs)

        names = list(filter(fits, self._by_name.get(wanted[-1], [])))
        if len(names) > 1:
            part = part_named(posixpath.basename(self.table)) or "train"
            names = [n for n in names if part in map(part_named, n.split("/")[:-1])]
        return names[0] if len(names) == 1 else None

    @cached_property
    def _known(self) -> set[str]:
        return set(self.images or ())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The images by file name, with its suffix and without."""
        index = defaultdict(list)
        for name in self.files.names()[0] if self.images is None else self.images:
            last = _key(posixpath.basename(name))
            for key in (last, last.rpartition(".")[0]):
                index[key].append(name)
        return index


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    """In lower case. It is empty if the file has none."""
    rows: Rows
    """All are as wide as the first."""
    files: list[int]
    """The columns that name images, the one that names most first."""
    warnings: list[str]

    @property
    def width(self) -> int:
        return len(self.rows[0][1])

    @property
    def names(self) -> str:
        return ", ".join(filter(None, self.header)) or f"1 to {self.width}"

    def column(self, names: Sequence[str], taken: Sequence[int | None] = ()) -> int | None:
        """The first of `names` that the header has."""
        for name in names:
            if self.header.count(name) > 1:
                raise InputError(f"{self.title} has two columns named {name}: keep one.")
            if name in self.header and self.header.index(name) not in taken:
                return self.header.index(name)
        return None


def read_rows(contents: bytes, title: str, find: Finder, usual: Sequence[str]) -> Table:
    """`usual` are names that mark a row as the header."""
    if contents.startswith((b"PK\3\4", b"\xd0\xcf")):
        raise InputError(f"{title} is a workbook, not text: save it as CSV.")
    if not contents:
        raise InputError(f"{title} is empty: check that it was saved.")
    text, encoding = decoded(contents)
    lines = io.StringIO(text, newline="").readlines()
    check_count(len(lines), Path(title))
    if (start := _start(lines, find.exact) or _start(lines, find)) is None:
        raise InputError(
            f"No row of {title} names an image beside another cell: give paths from the file's "
            "folder, separated by commas, semicolons or tabs."
        )
    delimiter, finds = start
    rows = _parsed(lines, delimiter, title)
    first = next((n for n, (_, c) in enumerate(rows) if len(c) > 1 and any(map(finds, c))), 0)
    header, body = _header(rows, first, usual)
    width = len(header or rows[first][1])
    for line, cells in body:
        if any(cells[width:]):
            raise InputError(
                f"Line {line} of {title} has more cells than the {'header' if header else 'first'}:"
                f" quote a cell that has {delimiter!r}."
            )
        cells[:] = (cells + [""] * width)[:width]
    columns = list(zip(*(cells for _, cells in body[:SAMPLED_ROWS]), strict=True))
    # Labels such as 1 and 2 may be the names of files too, but of fewer.
    ranks = {
        n: (_is_data(cells), count, bool(header and header[n]))
        for n, cells in enumerate(columns)
        if (count := len(set(map(finds, cells)) - {None}))
    }
    note = (
        f"{title} is not UTF-8, so it was read as {encoding}. "
        'If its labels look wrong, save it as "CSV UTF-8".'
    )
    files = sorted(ranks, key=ranks.__getitem__, reverse=True)
    return Table(title, header, body, files, [] if encoding.startswith("utf-") else [note])


def _header(rows: Rows, first: int, usual: Sequence[str]) -> tuple[list[str], Rows]:
    """The header and the rows under it. `first` is the first row whose image exists."""
    above = [n for n in range(first) if sum(map(bool, rows[n][1])) > 1 and not _is_data(rows[n][1])]
    known = [n for n in above if not set(usual).isdisjoint(map(_name, rows[n][1]))]
    if not above:
        return [], [row for row in rows[:first] if _is_data(row[1])] + rows[first:]
    top = (known or above)[-1]
    header = list(map(_name, rows[top][1]))
    return header, [row for row in rows[top + 1 :] if list(map(_name, row[1])) != header]


def _start(
    lines: Sequence[str], finds: Callable[[str], str | None]
) -> tuple[str, Callable[[str], str | None]] | None:
    """The delimiter under which most rows have an image's name beside another cell."""

    def rows_named(delimiter: str) -> int:
        sample = ([line[:10_000].replace("\0", "")] for line in lines[:SAMPLED_ROWS])
        rows = (next(csv.reader(s, delimiter=delimiter, skipinitialspace=True), []) for s in sample)
        return sum(len(row) > 1 and any(finds(cell.strip()) for cell in row) for row in rows)

    counts = {delimiter: rows_named(delimiter) for delimiter in ",;\t| "}
    # A label may hold spaces, so they separate cells only where nothing else does.
    best = max(counts, key=lambda each: (counts[each] > 0 and each != " ", counts[each]))
    return (best, finds) if counts[best] else None


def _parsed(lines: Sequence[str], delimiter: str, title: str) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} of {title} is not valid CSV ({error}): check its quotes."
        ) from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _is_data(cells: Sequence[str]) -> bool:
    return any(cell.lower().endswith(SUFFIXES) for cell in cells)


def _name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
