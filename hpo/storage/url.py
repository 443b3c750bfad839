"""A storage URL as people paste it, with its passwords taken out at once and kept apart.

Neither SQLAlchemy nor libpq reads all that people paste. The first has no list of hosts, and both
take part of a password with an unescaped @ for the host, which they then print. No message here
repeats the text: what cannot be parsed may still hold a password.
"""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from hpo.errors import InputError

_SECRET = re.compile(r"password|secret|^scram_")
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::[0-9]{0,5})?"
_HOSTS = rf"{_HOST}(?:,{_HOST})*"
_FORMS = "write postgresql://USER@HOST/DATABASE or sqlite:///FILE"
_ESCAPES = "in a name or password write @ as %40, / as %2F, ? as %3F and & as %26"


@dataclass(frozen=True)
class StorageURL:
    engine_url: URL
    password: str | None = field(default=None, repr=False)
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """libpq's other secret options, such as `sslpassword`."""

    def __str__(self) -> str:
        text = self.engine_url.render_as_string().replace("%2C", ",")
        return text.replace("postgresql+psycopg:", "postgresql:", 1)

    @property
    def file(self) -> Path | None:
        """Where a SQLite database is."""
        return (
            Path(self.engine_url.database or "") if self.engine_url.drivername == "sqlite" else None
        )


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
        file = make_url(f"sqlite://{rest}").database if backend == "sqlite" else None
        if file and file != ":memory:":
            return StorageURL(URL.create("sqlite", database=str(Path(file).expanduser().resolve())))
    except (ArgumentError, ValueError, RuntimeError):  # the last is for the home of an unknown user
        raise InputError(f"The storage is not a URL: {_FORMS}.") from None
    raise InputError(f"The storage must be PostgreSQL or a SQLite file: {_FORMS}.")


def _postgresql(text: str) -> StorageURL:
    credentials, hosts, database, query = _split(text)
    user, colon, password = credentials.partition(":")
    options = _options(query)
    secrets = {"password": unquote(password)} if colon else {}
    hidden = {key: options.pop(key)[-1] for key in list(options) if _SECRET.search(key)}
    secrets = hidden | secrets

    names, ports = zip(*map(_host_and_port, hosts.split(",")), strict=True)
    host, port = names[0] or None, int(ports[0]) if ports[0] else None
    if len(names) > 1 or names[0].startswith("/"):  # SQLAlchemy takes these only as options
        host = port = None
        options.setdefault("host", [",".join(names)])
        options.setdefault("port", [",".join(ports)])
    url = URL.create(
        "postgresql+psycopg",
        username=unquote(user) or None,
        host=host,
        port=port,
        database=unquote(database) or None,
        query={key: each if each[1:] else each[0] for key, each in options.items() if each[0]},
    )
    _, arguments = url.get_dialect()().create_connect_args(url)  # which checks the lists
    for name in arguments.get("host", "").split(","):
        if not name.startswith("/"):
            name.encode("idna")  # as looking it up will
    return StorageURL(url, secrets.pop("password", None), tuple(secrets.items()))


def _split(text: str) -> tuple[str, str, str, str]:
    """The credentials, hosts, database and query, where a password may not have been escaped.

    The query is the longest that leaves valid hosts. The credentials run to the last @ before it.
    """
    for end in [*(each.start() for each in re.finditer(r"\?(?=&*[\w%]+=|$)", text)), len(text)]:
        credentials, _, place = text[:end].rpartition("@")
        hosts, slash, database = place.partition("/")
        if not re.fullmatch(_HOSTS, hosts) or "?" in database:
            continue
        if not slash and re.search(rf"(?:^|@){_HOSTS}/", credentials):
            raise InputError(f"The storage's URL can be read in two ways: {_ESCAPES}.")
        return credentials, hosts, database, text[end + 1 :]
    raise ValueError


def _host_and_port(text: str) -> tuple[str, str]:
    host, _, port = (text, "", "") if re.fullmatch(r"\[.*\]|[^:]*", text) else text.rpartition(":")
    return unquote(host.strip("[]")), port


def _options(query: str) -> dict[str, list[str]]:
    """Each option's values. One that libpq does not know may be a misspelt or broken password."""
    from psycopg.pq import Conninfo  # which a user of SQLite need not wait for

    known = [each.keyword.decode() for each in Conninfo.parse(b"")]
    options: dict[str, list[str]] = {}
    for pair in filter(None, query.split("&")):
        key, equals, value = pair.partition("=")
        if (key := unquote(key)) == "prepare_threshold":  # psycopg's own, which `Database` sets
            continue
        if key not in known or not equals:
            close = difflib.get_close_matches(key.lower(), known, n=1) if equals else []
            fix = f"did you mean {close[0]}?" if close else f"remove it, or {_ESCAPES}."
            raise InputError(f"The storage's URL has an option that is not known: {fix}")
        value = unquote(value) if _SECRET.search(key) else unquote_plus(value)
        options[key] = [*options.get(key, []), value] if key in ("host", "port") else [value]
    return options
