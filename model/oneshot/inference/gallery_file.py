"""A gallery as one SQLite file. Each change is one transaction, so a kill leaves it whole.

Embedding takes long, so it is done into a temporary table, and the file is locked only to copy.
"""

import itertools
import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from hpo.files.toml import check_format
from oneshot.data.images.files import Skipped
from oneshot.data.images.labels.listing import NAMED
from oneshot.data.images.pictures import Encoded
from oneshot.errors import InputError
from oneshot.inference.examples import Enrolled, Example, Labelled, Reader
from oneshot.inference.gallery_pictures import checked_label, encoded, kept, key_of, stored_text
from oneshot.inference.gallery_tables import (
    APPLICATION,
    EXTRA_BYTES,
    FORMAT,
    SCHEMA,
    blob,
    upgrade,
    version_of,
)

if TYPE_CHECKING:
    from oneshot.inference.model import Model

WAIT_SECONDS = 60.0  # for another writer
RELABEL = "UPDATE OR REPLACE examples SET label = ?"  # a copy that it has already gives way


class Loaded(Protocol):
    """What `oneshot.load` gives."""

    _model: "Model"

    def gallery(self, support: Labelled) -> object: ...


class Stored(NamedTuple):
    id: int
    label: str
    name: str


def is_gallery(path: Path) -> bool:
    """Whether it is a SQLite file or an empty one. `GalleryFile` refuses any that is no gallery."""
    if not path.is_file() or path.stat().st_size == 1:  # SQLite takes one byte for an empty file
        return False
    # Only SQLite may open it: closing a file drops the locks that any thread here holds on it.
    try:
        with closing(sqlite3.connect(path.absolute(), 0)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorname != "SQLITE_NOTADB"
    return True


class GalleryFile:
    """Labelled examples that are embedded once and kept. `Predictor.gallery` reads the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def counts(self) -> dict[str, int]:
        """How many examples each label has."""
        with self._opened() as database:
            return self._counts(database)

    def add(self, model: Loaded, support: Labelled) -> int:
        """How many examples were new. It makes the file if need be."""
        reader = Reader()
        added, _ = self.add_examples(model._model, reader.support(support), reader)
        reader.tell(lambda note: warnings.warn(note, stacklevel=4))
        if added:
            model.gallery(self.path)  # which keeps what the examples teach
        return added

    def examples(self) -> list[Stored]:
        with self._opened() as database:
            query = "SELECT id, label, name FROM examples ORDER BY label, id"
            return (
                list(map(Stored._make, database.execute(query))) if self._identity(database) else []
            )

    def remove(self, label: str | None = None, *, image: int | None = None) -> int:
        """Remove a label or one example, and say how many examples went."""
        if (label is None) == (image is None):
            raise InputError("Say what to remove: give either a label or --image ID.")
        return self._change("DELETE FROM examples", [], label, image)

    def move(self, image: int, label: str) -> None:
        """File one example under another label."""
        self._change(RELABEL, [checked_label(label)], None, image)

    def rename(self, old: str, new: str) -> int:
        """Say how many examples it had. If `new` has examples already, the two become one class."""
        return self._change(RELABEL, [checked_label(new)], old, None)

    def reindex(self, model: Loaded) -> int:
        """Embed every example with another model, and say how many there are."""
        left = "FROM pictures JOIN examples USING (id) WHERE id NOT IN (SELECT id FROM redone)"
        with self._opened() as database:
            database.execute("CREATE TEMP TABLE redone (id INTEGER PRIMARY KEY, embedding BLOB)")
            newest = 0
            while self._identity(database):
                query = f"SELECT id, label, name, picture {left} AND id > ? ORDER BY id LIMIT 256"
                if rows := database.execute(query, [newest]).fetchall():
                    examples = (Example(r[1], r[2], Encoded(r[2], r[3])) for r in rows)
                    found = zip(rows, _embedded(model._model, examples, []), strict=True)
                    redone = [(row[0], embedding) for row, (_, embedding) in found]
                    database.executemany("INSERT INTO redone VALUES (?, ?)", redone)
                    newest = rows[-1][0]
                    continue
                database.execute("BEGIN IMMEDIATE")
                if database.execute(f"SELECT 1 {left}").fetchone():  # added since the last look
                    database.rollback()
                    continue
                upgrade(database, model._model)
                database.execute("UPDATE model SET identity = ?", [model._model.identity])
                return database.execute(
                    "UPDATE examples SET embedding = (SELECT embedding FROM redone r"
                    " WHERE r.id = examples.id)"
                ).rowcount
        return 0

    def add_examples(
        self, model: "Model", examples: Iterable[Example], reader: Reader
    ) -> tuple[int, int]:
        """How many were added, and how many it had already, which are not embedded again."""
        embedder = self.embedder(model) if self.path.exists() else model
        identity, offered, white = embedder.identity, itertools.count(), model.config.image.white
        with self._opened(create=True) as database:
            exists = self._check_model(database, identity)
            database.execute("CREATE TEMP TABLE fresh (label, name, digest, embedding, picture)")

            def is_new(each: Example) -> bool:
                next(offered)
                query = "SELECT 1 FROM examples WHERE label = ? AND digest = ?"
                return not (exists and database.execute(query, key_of(each)).fetchone())

            failed: list[Skipped] = []
            new = filter(is_new, (encoded(each, white) for each in examples))
            for each, embedding in _embedded(embedder, new, failed):
                (label, digest), name = key_of(each), stored_text(each.name)
                row = label, name, digest, embedding, kept(each.picture, white)
                database.execute("INSERT INTO fresh VALUES (?, ?, ?, ?, ?)", row)
            reader.skipped += failed
            database.execute("BEGIN IMMEDIATE")
            if not self._check_model(database, identity):
                for statement in SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO model VALUES (?)", [identity])
            upgrade(database, embedder)
            (newest,) = database.execute("SELECT coalesce(max(id), 0) FROM examples").fetchone()
            added = database.execute(
                "INSERT OR IGNORE INTO examples (label, name, digest, embedding)"
                " SELECT label, name, digest, embedding FROM fresh"
            ).rowcount
            database.execute(
                "INSERT OR IGNORE INTO pictures SELECT id, picture"
                " FROM fresh CROSS JOIN examples USING (label, digest)"
            )
            reader.warnings += _shortened(list(_clashes(database, newest)))
        return added, next(offered) - len(failed) - added

    def embedder(self, model: "Model") -> "Model":
        """`model`, quantised if the gallery's examples were, and not if they were not."""
        with self._opened() as database:
            stored = self._identity(database)
        variants = (model.with_int8(each) for each in (False, True) if stored != model.identity)
        return next((each for each in variants if each.identity == stored), model)

    def pictures(self) -> Iterator[Encoded]:
        with self._opened() as database:
            query = "SELECT name, picture FROM pictures JOIN examples USING (id)"
            yield from itertools.starmap(Encoded, database.execute(query))

    def enrolled(self, identity: str | None) -> Enrolled:
        """With an `identity`, any other model is refused. Format 1 has zeros for extras."""
        with self._opened() as database:
            database.execute("BEGIN")
            if identity:
                self._check_model(database, identity)
            if not (counts := self._counts(database)):
                raise InputError(f"{self.path} is empty: `hpo gallery add` gives it examples.")
            old, total = version_of(database) < FORMAT, sum(counts.values())
            places = dict(
                zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False)
            )
            (size,) = database.execute("SELECT length(embedding) FROM examples").fetchone()
            rows = np.zeros((total, (size + old * EXTRA_BYTES) // 4), np.float32)
            ids, names = [0] * total, [""] * total
            for *facts, label, row in database.execute(
                "SELECT id, name, label, embedding FROM examples"
            ):
                if label not in places or len(row) != size:
                    raise sqlite3.DatabaseError("an example is malformed")
                rows[place := places[label], : size // 4] = np.frombuffer(row, "<f4")
                (ids[place], names[place]), places[label] = facts, place + 1
            taught = (
                () if old else database.execute("SELECT lesson, revision FROM lesson").fetchone()
            )
            return Enrolled(counts, rows, names, ids, *taught)

    def keep_lesson(self, lesson: bytes, revision: int | None) -> None:
        """Unless it has changed meanwhile, or cannot be written now: it can be fitted again."""
        with suppress(InputError), self._opened() as database:
            database.execute("PRAGMA busy_timeout = 0")
            database.execute("UPDATE lesson SET lesson = ? WHERE revision = ?", [lesson, revision])

    def _change(self, command: str, values: list[str], label: str | None, image: int | None) -> int:
        """Of the examples with that label, or else of the one with that id."""
        column = "CAST(id AS TEXT)" if label is None else "label"
        key = str(image) if label is None else stored_text(label)
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            command += f" WHERE {column} = ?"
            if self._identity(database) and (
                count := database.execute(command, [*values, key]).rowcount
            ):
                return count
        what, flag = (f"image {image}", " --images") if label is None else (f"label {label!r}", "")
        raise InputError(f"{self.path} has no {what}: `hpo gallery list{flag}` has them.")

    @contextmanager
    def _opened(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A connection. A transaction that is begun on it is committed if nothing is raised."""
        # In this order, as another writer may make the file between the two looks.
        if not ((create and not self.path.exists()) or is_gallery(self.path)):
            raise InputError(
                f"{self.path} is not a gallery: name a file that `hpo gallery add` made."
            )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            database = sqlite3.connect(self.path.absolute(), WAIT_SECONDS, isolation_level=None)
            with closing(database), database:
                database.execute("PRAGMA foreign_keys = ON")
                database.execute("PRAGMA secure_delete = ON")  # a removed picture may be a face
                yield database
        except sqlite3.DatabaseError as error:
            fix = "restore it from a copy, or add its pictures to a new one"
            if isinstance(error, sqlite3.OperationalError):
                fix = "wait for its other writer, or check the disk and the file's permissions"
            raise InputError(f"Cannot use {self.path} ({error}): {fix}.") from None

    def _identity(self, database: sqlite3.Connection) -> str | None:
        """The identity of the gallery's model, or None if nothing was ever added."""
        query = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
        application, version, changes = database.execute(query).fetchone()
        if not (application or changes):
            return None
        if application != APPLICATION:
            raise InputError(f"{self.path} is a database, but not a gallery: check the path.")
        check_format(self.path, version, FORMAT)
        return str(database.execute("SELECT identity FROM model").fetchone()[0])

    def _check_model(self, database: sqlite3.Connection, identity: str) -> bool:
        """Whether the gallery has a model yet. Any other model is refused."""
        if (stored := self._identity(database)) not in (None, identity):
            raise InputError(
                f"{self.path} was embedded by another model: use that one, or run "
                "`hpo gallery reindex GALLERY --model MODEL` with this one."
            )
        return stored is not None

    def _counts(self, database: sqlite3.Connection) -> dict[str, int]:
        query = "SELECT label, count(*) FROM examples GROUP BY label ORDER BY label"
        return dict(database.execute(query)) if self._identity(database) else {}


def _embedded(
    model: "Model", examples: Iterable[Example], skipped: list[Skipped]
) -> Iterator[tuple[Example, bytes]]:
    from oneshot.inference.embedding import embed_support  # to list or remove needs no torch

    for each, embedding in embed_support(model, examples, skipped):
        yield each, blob(embedding)


def _clashes(database: sqlite3.Connection, newest: int) -> Iterator[str]:
    """The examples after that id which have another's picture, or another's name and label."""
    kinds = {
        "a.digest = b.digest": "{} is now under both {} and {}",
        "a.name = b.name AND a.label = b.label AND a.name != ''": "{} has changed, and {} has both",
    }
    for condition, text in kinds.items():
        query = (
            f"SELECT a.id, b.name, a.label, b.label FROM examples b JOIN examples a ON {condition}"
        )
        for image, *facts in database.execute(f"{query} WHERE b.id > ? AND a.id < b.id", [newest]):
            command = f"hpo gallery remove GALLERY --image {image}"
            yield f"{text.format(*facts)}: `{command}` removes the first."


def _shortened(lines: list[str]) -> list[str]:
    return lines[:NAMED] + [f"There are {len(lines) - NAMED:,} more such."] * bool(lines[NAMED:])
