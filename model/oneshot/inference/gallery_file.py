"""A gallery as one SQLite file. Each change is one transaction, so a kill leaves it whole.

model     the identity of the model that made the embeddings
examples  each one's label, its file's name and hash, and its embedding as little-endian float32
pictures  each one's file, reduced if it is large, from which another model can embed it

Embedding takes long, so it is done into a temporary table, and the file is locked only to copy.
"""

import hashlib
import io
import itertools
import os
import sqlite3
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from hpo.files.toml import check_format
from oneshot.data.images.files import Skipped
from oneshot.data.images.pictures import Encoded, Picture, as_picture, read_file
from oneshot.errors import InputError
from oneshot.inference.examples import Example, Labelled, Reader

if TYPE_CHECKING:
    from oneshot.inference.model import Model

FORMAT = 1
APPLICATION = 0x68706F67  # "hpog"
WAIT_SECONDS = 60.0  # for another writer
WHOLE_BYTES, REDUCED_SIDE = 200_000, 640
SCHEMA = (
    "CREATE TABLE model (identity TEXT NOT NULL)",
    "CREATE TABLE examples (id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL,"
    " name TEXT NOT NULL, digest BLOB NOT NULL, embedding BLOB NOT NULL, UNIQUE (label, digest))",
    "CREATE TABLE pictures"
    " (id INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE, picture BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class Loaded(Protocol):
    """What `oneshot.load` gives."""

    _model: "Model"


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
        added, _ = self.add_examples(model._model, reader.support(support), reader.skipped)
        reader.tell(lambda note: warnings.warn(note, stacklevel=4))
        return added

    def remove(self, label: str) -> int:
        """Remove a label, and say how many examples it had."""
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            command, key = "DELETE FROM examples WHERE label = ?", [_text(label)]
            if self._identity(database) and (gone := database.execute(command, key).rowcount):
                return gone
        raise InputError(f"{self.path} has no label {label!r}: `hpo gallery list` has them.")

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
                database.execute("UPDATE model SET identity = ?", [model._model.identity])
                return database.execute(
                    "UPDATE examples SET embedding = (SELECT embedding FROM redone r"
                    " WHERE r.id = examples.id)"
                ).rowcount
        return 0

    def add_examples(
        self, model: "Model", examples: Iterable[Example], skipped: list[Skipped]
    ) -> tuple[int, int]:
        """How many were added, and how many it had already, which are not embedded again."""
        embedder = self.embedder(model) if self.path.exists() else model
        identity, offered = embedder.identity, itertools.count()
        with self._opened(create=True) as database:
            exists = self._check_model(database, identity)
            database.execute("CREATE TEMP TABLE fresh (label, name, digest, embedding, picture)")

            def is_new(each: Example) -> bool:
                next(offered)
                query = "SELECT 1 FROM examples WHERE label = ? AND digest = ?"
                return not (exists and database.execute(query, _key(each)).fetchone())

            failed: list[Skipped] = []
            new = filter(is_new, map(_encoded, examples))
            for each, embedding in _embedded(embedder, new, failed):
                (label, digest), name = _key(each), _text(each.name)
                row = label, name, digest, embedding, _kept(each.picture)
                database.execute("INSERT INTO fresh VALUES (?, ?, ?, ?, ?)", row)
            skipped += failed
            database.execute("BEGIN IMMEDIATE")
            if not self._check_model(database, identity):
                for statement in SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO model VALUES (?)", [identity])
            added = database.execute(
                "INSERT OR IGNORE INTO examples (label, name, digest, embedding)"
                " SELECT label, name, digest, embedding FROM fresh"
            ).rowcount
            database.execute(
                "INSERT OR IGNORE INTO pictures SELECT id, picture"
                " FROM fresh CROSS JOIN examples USING (label, digest)"
            )
            return added, next(offered) - len(failed) - added

    def embedder(self, model: "Model") -> "Model":
        """`model`, quantised if the gallery's examples were, and not if they were not."""
        with self._opened() as database:
            stored = self._identity(database)
        variants = (model.with_int8(each) for each in (False, True) if stored != model.identity)
        return next((each for each in variants if each.identity == stored), model)

    def digests(self) -> set[bytes]:
        """The SHA-256 of each example's file."""
        with self._opened() as database:
            return {digest for (digest,) in database.execute("SELECT digest FROM examples")}

    def embeddings(self, identity: str) -> tuple[dict[str, int], NDArray[np.float32]]:
        """Each label's count, and the rows, label after label."""
        with self._opened() as database:
            database.execute("BEGIN")
            self._check_model(database, identity)
            if not (counts := self._counts(database)):
                raise InputError(f"{self.path} is empty: `hpo gallery add` gives it examples.")
            starts = itertools.accumulate(counts.values(), initial=0)
            places = dict(zip(counts, starts, strict=False))
            (size,) = database.execute("SELECT length(embedding) FROM examples").fetchone()
            rows = np.empty((sum(counts.values()), size // 4), np.float32)
            for label, embedding in database.execute("SELECT label, embedding FROM examples"):
                if label not in places or len(embedding) != size:
                    raise sqlite3.DatabaseError("an example is malformed")
                rows[places[label]] = np.frombuffer(embedding, "<f4")
                places[label] += 1
            return counts, rows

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
        yield each, embedding.numpy(force=True).astype("<f4").tobytes()


def _text(text: str) -> str:
    """`text` in NFC, with escapes for the bytes of a file's name that are no text."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def _encoded(example: Example) -> Example:
    picture = example.picture
    if not (isinstance(example.label, str) and example.label.strip()):
        raise InputError(f"The label {example.label!r} is empty, or is not text: give another.")
    if isinstance(picture, str | os.PathLike):
        picture = Encoded(example.name, read_file(Path(picture)))
    elif not isinstance(picture, Encoded):
        as_picture(picture).save(file := io.BytesIO(), "PNG", compress_level=1)
        picture = Encoded(example.name, file.getvalue())
    return example._replace(picture=picture)


def _key(example: Example) -> tuple[str, bytes]:
    assert isinstance(example.picture, Encoded)
    return _text(example.label), hashlib.sha256(example.picture.contents).digest()


def _kept(picture: Picture) -> bytes:
    assert isinstance(picture, Encoded)
    if len(picture.contents) <= WHOLE_BYTES:
        return picture.contents
    reduced = as_picture(picture, side=REDUCED_SIDE)
    reduced.thumbnail((REDUCED_SIDE,) * 2)
    reduced.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()
