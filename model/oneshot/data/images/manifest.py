"""Which image belongs to which class, read from a CSV file as spreadsheets save one."""

import csv
import io
from pathlib import Path

from oneshot.data.images.files import Files, check_count
from oneshot.data.images.listing import PARTS, Entry, Listing, entry
from oneshot.data.images.pictures import read_file
from oneshot.errors import InputError

COLUMNS = ("path", "label", "group", "split")
TITLE_ROWS = 20  # the header is looked for this far down


def list_manifest(path: Path) -> Listing:
    try:
        lines = io.StringIO(read_file(path).decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text: save it as "CSV UTF-8".') from None
    top, delimiter, header = _header(path, lines)
    rows = csv.reader(lines[top + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    entries: dict[str, Entry] = {}
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            where = f"Line {top + 1 + rows.line_num} of {path}"
            if any(cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than the header: quote a cell that has {delimiter!r}."
                )
            if any(cells) and [cell.lower() for cell in cells] != header:
                found = _entry(dict(zip(header, cells, strict=False)), path.parent, where)
                if entries.setdefault(found.name, found) != found:
                    raise InputError(
                        f"{where} lists {found.name} again, differently: keep one line."
                    )
                check_count(len(entries), path)
    except csv.Error as error:
        line = top + 1 + rows.line_num
        raise InputError(
            f"Line {line} of {path} is not valid CSV ({error}): check its quotes."
        ) from None
    if not entries:
        raise InputError(f"{path} has no rows under its header: add one for each image.")
    listed = sorted(entries.values(), key=lambda each: each.name)
    if any(each.part for each in listed) and (blank := [e for e in listed if not e.part]):
        raise InputError(f"{blank[0].name} has no split in {path}: fill in every row's, or none.")
    return Listing(Files(path.parent), listed, [])


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line, the delimiter and the column names of the first row that has a path and a label."""
    for number, line in enumerate(lines[:TITLE_ROWS]):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [cell.strip().lower() for cell in cells]
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise InputError(f"{path} has two columns named {twice[0]}: keep one.")
            if "path" in names and "label" in names:
                return number, delimiter, names
    raise InputError(
        f"{path} has no header with the columns path and label: add one (group and split are "
        "optional)."
    )


def _entry(row: dict[str, str], folder: Path, where: str) -> Entry:
    name, label, group, split = (row.get(column, "") for column in COLUMNS)
    if not (name and label):
        raise InputError(
            f"{where} has no {'label' if name else 'path'}: fill it in, or delete the line."
        )
    if split and split.lower() not in PARTS:
        raise InputError(f"{where} has the split {split!r}: use train, val or test.")
    name = name.replace("\\", "/").removeprefix("./")
    if not (folder / name).is_file():
        raise InputError(
            f"{where} names {name}, which is not a file: give paths from the CSV's folder."
        )
    return entry(name, group, label, PARTS.get(split.lower(), ""))
