"""A storage URL as people paste it, with the password taken out at once and kept apart."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from hpo.errors import InputError

_IN_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")
# The password runs to the last @, so that one with an unescaped @ in it is still all password.
_BEFORE_HOST = re.compile(r"^([\w+]+://[^:/]*):(.*)@", re.DOTALL)


@dataclass(frozen=True)
class StorageURL:
    engine_url: URL
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.engine_url.render_as_string().replace("postgresql+psycopg:", "postgresql:", 1)

    @property
    def file(self) -> Path | None:
        """Where a SQLite database is."""
        return (
            Path(self.engine_url.database or "") if self.engine_url.drivername == "sqlite" else None
        )


def default_url(runs: Path) -> StorageURL:
    return StorageURL(URL.create("sqlite", database=str((runs / "studies.db").resolve())))


def parse_url(text: str) -> StorageURL:
    text, password = text.strip(), None
    if found := _IN_QUERY.search(text):
        text, password = _IN_QUERY.sub("", text).rstrip("?&"), unquote(found[1])
    if not text.startswith("sqlite") and (found := _BEFORE_HOST.match(text)):
        text, password = f"{found[1]}@{text[found.end() :]}", unquote(found[2])
    # Neither message repeats the text: what cannot be parsed may still hold a password.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError(
            "The storage is not a URL: write postgresql://USER@HOST/DATABASE or sqlite:///FILE."
        ) from None
    backend = url.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        return StorageURL(url.set(drivername="postgresql+psycopg"), password)
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        file = Path(url.database or "").expanduser().resolve()
        return StorageURL(URL.create("sqlite", database=str(file)))
    raise InputError(
        "The storage must be PostgreSQL or a SQLite file: write postgresql://USER@HOST/DATABASE "
        "or sqlite:///FILE."
    )
