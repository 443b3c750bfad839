"""Writing a CSV file that a spreadsheet opens as it was meant."""

import csv
from collections.abc import Iterable
from pathlib import Path

from hpo.files.outputs import Kind, output


def write_csv(
    path: Path, kind: Kind, header: Iterable[object], rows: Iterable[Iterable[object]]
) -> None:
    # The byte-order mark is what makes Excel read the file as UTF-8.
    with (
        output(path, kind) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, with the quote that keeps it text."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
