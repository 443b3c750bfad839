"""A gallery's tables, and their migration.

model     the identity of the model that made the embeddings
examples  each one's label, its file's name and hash, and as little-endian float32 its embedding
          and, from format 2, its `extras`
pictures  each one's pixels, reduced if they are many, from which another model can embed it
lesson    from format 2: what the examples have taught, which any change to them clears
"""

import sqlite3
from typing import TYPE_CHECKING

from oneshot.data.images.pictures import Encoded
from oneshot.inference.gallery_pictures import kept

if TYPE_CHECKING:
    from torch import Tensor

    from oneshot.inference.model import Model

FORMAT = 2
APPLICATION = 0x68706F67  # "hpog"
EXTRA_BYTES = 4 * 280
SCHEMA = (
    "CREATE TABLE model (identity TEXT NOT NULL)",
    "CREATE TABLE examples (id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL,"
    " name TEXT NOT NULL, digest BLOB NOT NULL, embedding BLOB NOT NULL, UNIQUE (label, digest))",
    "CREATE TABLE pictures"
    " (id INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE, picture BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION}",
)
FORMAT2 = (
    "CREATE TABLE lesson (revision INTEGER NOT NULL, lesson BLOB)",
    "INSERT INTO lesson VALUES (0, NULL)",
    *(
        f"CREATE TRIGGER after_{change} AFTER {change} ON examples"
        " BEGIN UPDATE lesson SET revision = revision + 1, lesson = NULL; END"
        for change in ("insert", "update", "delete")
    ),
    f"PRAGMA user_version = {FORMAT}",
)


def upgrade(database: sqlite3.Connection, model: "Model") -> None:
    """To this format, in a transaction. Format 1 kept small files whole, with their tags."""
    from oneshot.inference.embedding import extras_of

    if version_of(database) == FORMAT:
        return
    for (image,) in database.execute("SELECT id FROM examples").fetchall():
        query = "SELECT name, picture, embedding FROM examples JOIN pictures USING (id)"
        name, contents, row = database.execute(f"{query} WHERE id = ?", [image]).fetchone()
        picture = Encoded(name, contents)
        row += blob(extras_of(picture, model.config))
        database.execute("UPDATE examples SET embedding = ? WHERE id = ?", [row, image])
        pixels = kept(picture, model.config.image.white)
        database.execute("UPDATE pictures SET picture = ? WHERE id = ?", [pixels, image])
    for statement in FORMAT2:
        database.execute(statement)


def blob(values: "Tensor") -> bytes:
    return values.numpy().astype("<f4").tobytes()


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
