"""A user's list of pairs of images, each the same class or different."""

from dataclasses import dataclass
from pathlib import Path

from oneshot.data.images.files import Files, Reason, Skipped
from oneshot.data.images.labels.table_file import Finder, Table, read_rows
from oneshot.data.images.pictures import read_file
from oneshot.errors import InputError

VERDICTS = ("same", "label", "is_same", "issame", "match", "target", "genuine")
WORDS = {
    **dict.fromkeys(("same", "true", "yes", "y", "match", "genuine"), True),
    **dict.fromkeys(("different", "false", "no", "n", "impostor"), False),
}


@dataclass(frozen=True)
class PairList:
    files: Files
    pairs: list[tuple[str, str, bool]]
    skipped: list[Skipped]
    warnings: list[str]


def read_pairs(path: Path, images: Path | None = None) -> PairList:
    """The file's pairs. Its paths lead from its own folder, or else name files of `images`."""
    files = Files.of(images) if images else Files(path.parent)
    find = Finder(files, path.name, files.names()[0] if images else None)
    table = read_rows(read_file(path), str(path), find, VERDICTS)
    if len(table.files) < 2:
        raise InputError(
            f"{path} does not name two images in a row: write A,B,same or A,B,different."
        )
    columns = sorted(table.files[:2])
    verdict, pairs, skipped = _verdicts(table, columns), [], []
    for line, cells in table.rows:
        if (same := _verdict(cells[verdict])) is None:
            raise InputError(
                f"Line {line} of {path} has {cells[verdict]!r}: write same or different, or 1 or 0."
            )
        a, b = (find(cells[column]) for column in columns)
        if a and b:
            pairs.append((a, b, same))
        else:
            where = f"line {line} of {path}"
            skipped.append(Skipped(cells[columns[bool(a)]], Reason.MISSING, where))
    return PairList(files, pairs, skipped, table.warnings)


def _verdict(cell: str) -> bool | None:
    try:
        return {1.0: True, 0.0: False, -1.0: False}.get(float(cell))
    except ValueError:
        return WORDS.get(cell.lower())


def _verdicts(table: Table, taken: list[int]) -> int:
    if (named := table.column(VERDICTS, taken)) is not None:
        return named
    counts = [sum(_verdict(c[n]) is not None for _, c in table.rows) for n in range(table.width)]
    others = [n for n, count in enumerate(counts) if n not in taken and 2 * count > len(table.rows)]
    # Under another name, such as `different`, 1 may mean either.
    first = [table.rows[0][1][n].lower() for n in others]
    if len(others) != 1 or (table.header and first[0] not in ("same", "different")):
        raise InputError(
            f"{table.title} does not say which of its columns tells same from different: "
            "name that one `same`, and write 1 or 0 in it."
        )
    return others[0]
