"""Writing a CSV file that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from hpo.files.outputs import Kind, output


def write_csv(
    path: Path, kind: Kind, header: Iterable[object], rows: Iterable[Iterable[object]]
) -> None:
    with output(path, kind) as draft:
        draft.write_bytes(csv_bytes(header, rows))


def csv_bytes(header: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(_inert, row) for row in (header, *rows))
    # The byte-order mark is what makes Excel read the file as UTF-8.
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, with the quote that keeps it text."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
