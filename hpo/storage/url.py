"""A storage URL as people paste it, with its passwords taken out at once and kept apart.

No message here repeats the text: what cannot be parsed may still hold a password.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from hpo.errors import InputError

_SECRET = re.compile(r"password|secret|^scram_")
_UNESCAPED = re.compile(r"[@/].*@")  # libpq would take part of such a password for the host
_DRIVER = "postgresql+psycopg"
_FORMS = "write postgresql://USER@HOST/DATABASE or sqlite:///FILE"
_ESCAPES = "in a name or password write @ as %40, / as %2F, ? as %3F and & as %26"


@dataclass(frozen=True)
class StorageURL:
    engine_url: URL
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """libpq's `password`, and its other secret options, such as `sslpassword`."""
    read_only: bool = False
    lock_seconds: float = 5.0
    """How long SQLite waits for another writer, before the transaction is tried again."""

    def __str__(self) -> str:
        text = self.engine_url.render_as_string().replace("%2C", ",")
        text += "?mode=ro" * self.read_only
        return text if self.file else text.replace(_DRIVER, "postgresql", 1).replace("+", "%20")

    @property
    def file(self) -> Path | None:
        """Where a SQLite database is."""
        url = self.engine_url
        return Path(url.database or "") if url.drivername == "sqlite" else None


def default_url(runs: Path) -> StorageURL:
    return StorageURL(URL.create("sqlite", database=str((runs / "studies.db").resolve())))


def parse_url(text: str) -> StorageURL:
    scheme, found, rest = text.strip().partition("://")
    backend = scheme.partition("+")[0]
    try:
        if not found:
            raise ValueError
        if backend in ("postgres", "postgresql"):
            return _postgresql(rest)
        if backend == "sqlite" and (url := _sqlite(make_url(f"sqlite://{rest}"))):
            return url
    except (ArgumentError, ValueError, RuntimeError):  # the last is for the home of an unknown user
        raise InputError(f"The storage is not a URL: {_FORMS}.") from None
    raise InputError(f"The storage must be PostgreSQL or a SQLite file: {_FORMS}.")


def _sqlite(url: URL) -> StorageURL | None:
    options, file = dict(url.query), url.database or ""
    if options.pop("uri", None):
        file = file.removeprefix("file:")
    mode, seconds = options.pop("mode", "rwc"), float(str(options.pop("timeout", 5)))
    if options.keys() - {"check_same_thread"} or mode not in ("ro", "rwc"):
        raise InputError("A SQLite URL takes only the options mode=ro and timeout: drop the rest.")
    if file in ("", ":memory:"):
        return None
    path = str(Path(file).expanduser().resolve())
    return StorageURL(URL.create("sqlite", database=path), {}, mode == "ro", seconds)


def _postgresql(text: str) -> StorageURL:
    import psycopg  # which a user of SQLite need not wait for

    unreadable = InputError(f"The storage is not a URL with libpq's options: {_ESCAPES}.")
    if _UNESCAPED.search(text.partition("?")[0]):
        raise unreadable
    try:
        parsed = psycopg.conninfo.conninfo_to_dict(f"postgresql://{text}")
    except psycopg.ProgrammingError:
        raise unreadable from None
    options = {key: str(value) for key, value in parsed.items() if value}
    secrets = {key: options.pop(key) for key in list(options) if _SECRET.search(key)}
    # SQLAlchemy takes a socket, or a list of hosts, only as options.
    plain = not re.search("[,/]", options.get("host", "/"))
    host, port = (options.pop(key, None) if plain else None for key in ("host", "port"))
    user, database = options.pop("user", None), options.pop("dbname", None)
    url = URL.create(_DRIVER, user, None, host, int(port) if port else None, database, options)
    _, arguments = url.get_dialect()().create_connect_args(url)  # which checks the lists
    for name in arguments.get("host", "").split(","):
        if not name.startswith("/"):
            name.encode("idna")  # as looking it up will
    return StorageURL(url, secrets)
