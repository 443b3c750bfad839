"""Transactions on SQLite or PostgreSQL: locked, so that counts are exact, and retried in outages.

Optuna makes and owns the schema. Its own calls each commit alone, so a crash between two of them
leaves half a trial. Here a whole change is one transaction, and Optuna's calls can join it.
"""

import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy as sql
import tenacity
from filelock import FileLock
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import scoped_session, sessionmaker

from hpo.errors import InputError, OutageError, StudyError
from hpo.storage.heartbeats import WORKERS
from hpo.storage.optuna_tables import REVISION, schema_revision
from hpo.storage.url import StorageURL, default_url, parse_url

OUTAGE_SECONDS = 600.0
_SCHEMA_LOCK = 0x68706F  # "hpo"; a study's lock is this and a hash of its name

T = TypeVar("T")


class Database:
    """One connection, which threads take turns at."""

    def __init__(self, url: StorageURL, patience: float = 0.0, connections: int = 1) -> None:
        """A transaction is retried for `patience` seconds while the database is out of reach."""
        self.url, self.patience = url, patience
        self.give_up: Callable[[], bool] = lambda: False
        """Ends the retrying early."""
        self.contact_since = time.monotonic()
        """When the last failure to reach the database ended."""
        self.engine = sql.create_engine(
            url.engine_url,
            connect_args=self._connect_args(),
            pool_size=connections,
            max_overflow=0,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        self._turn = threading.RLock()
        optuna.logging.set_verbosity(optuna.logging.WARNING)

    def close(self) -> None:
        self.engine.dispose()

    def has_schema(self) -> bool:
        """Also the first contact: a database that cannot be reached now is the user's to fix."""
        if self.url.file and not self.url.file.exists():
            return False
        try:
            with self.engine.connect() as connection:
                found = sql.inspect(connection).has_table(WORKERS.name)
                if found:
                    self._check_revision(connection)
                return found
        except DBAPIError as error:
            raise InputError(
                f"Cannot use the database {self.url} ({_cause(error)}): "
                "check that it is running, and the URL and password."
            ) from None

    def create_schema(self) -> None:
        """Safe to call from many processes at once. Our own table comes last, and marks the end."""
        if self.has_schema():
            return

        def create(connection: sql.Connection) -> None:
            self._new_optuna_storage(create=True)
            self._check_revision(connection)
            WORKERS.create(connection, checkfirst=True)

        if file := self.url.file:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{file}.lock"):
                self._run(None, create, begin=False)
        else:
            self._run("", create)

    def read(self, work: Callable[[sql.Connection], T]) -> T:
        return self._run(None, work)

    def write(self, study: str, work: Callable[[sql.Connection], T]) -> T:
        """Run `work` holding the study's lock. It may run again, even after its commit landed."""
        return self._run(study, work)

    def optuna_storage(self, bind: sql.Connection | sql.Engine) -> optuna.storages.RDBStorage:
        """Optuna's view of the database; given a connection, inside that one's transaction."""
        storage = self._optuna
        storage.scoped_session = scoped_session(sessionmaker(bind=bind))
        return storage

    def prepare_optuna(self) -> None:
        """Do the slow first contact now, so that it does not happen while holding a lock."""
        self._run(None, lambda _: self._optuna, begin=False)

    def _check_revision(self, connection: sql.Connection) -> None:
        if (found := schema_revision(connection)) != REVISION:
            raise InputError(
                f"{self.url} has revision {found} of Optuna's tables, and this version writes "
                f"{REVISION}: upgrade hpo or the database, whichever is older."
            )

    @cached_property
    def _optuna(self) -> optuna.storages.RDBStorage:
        return self._new_optuna_storage(create=False)

    def _new_optuna_storage(self, create: bool) -> optuna.storages.RDBStorage:
        # Optuna passes the URL through str.format.
        url = self.url.engine_url.render_as_string().replace("{", "{{").replace("}", "}}")
        options = {"connect_args": self._connect_args(), "poolclass": sql.NullPool}
        try:
            return optuna.storages.RDBStorage(url, options, skip_table_creation=not create)
        except RuntimeError:
            raise InputError(
                f"{self.url} was set up by another version of Optuna: "
                "run `optuna storage upgrade` on it, or use another database."
            ) from None

    def _run(self, lock: str | None, work: Callable[[sql.Connection], T], begin: bool = True) -> T:
        def failed(_: tenacity.RetryCallState) -> None:
            self.contact_since = float("inf")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_outage),
            wait=tenacity.wait_random_exponential(0.1, max=2),
            stop=lambda state: (state.seconds_since_start or 0) >= self.patience or self.give_up(),
            after=failed,
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt, self._transaction(lock, begin) as connection:
                    result = work(connection)
        except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
            if _is_outage(error):
                waited = f" for {self.patience:g} s" if self.patience and not self.give_up() else ""
                raise OutageError(
                    f"The database {self.url} has been out of reach{waited} ({_cause(error)}): "
                    "bring it back and run the same command again."
                ) from None
            if isinstance(_driver_error(error), sql.exc.IntegrityError):
                raise
            raise StudyError(
                f"The database {self.url} refused the work ({_cause(error)}): "
                "put that right and run the same command again."
            ) from None
        self.contact_since = min(self.contact_since, time.monotonic())
        return result

    @contextmanager
    def _transaction(self, lock: str | None, begin: bool) -> Iterator[sql.Connection]:
        with self._turn, self.engine.begin() as connection:
            if self.url.file and begin:
                connection.exec_driver_sql("BEGIN" if lock is None else "BEGIN IMMEDIATE")
            elif lock is not None:
                # A process that freezes while it holds the lock loses its session, and the lock.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")
                key = _SCHEMA_LOCK << 32 | zlib.crc32(lock.encode())
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(key)))
            yield connection

    def _connect_args(self) -> dict[str, Any]:
        if self.url.file:
            return {"timeout": 5, "check_same_thread": False}
        # Keep-alives notice a server that vanished without closing the connection.
        defaults = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 30_000,
            "application_name": "hpo",
            "password": self.url.password,
        }
        query = self.url.engine_url.query
        chosen = {key: value for key, value in defaults.items() if value and key not in query}
        return chosen | {"prepare_threshold": None}  # which connection poolers need


def connect(storage: str | None, runs: Path) -> Database:
    """The database at that URL, or else the SQLite file under `runs`."""
    return Database(parse_url(storage) if storage else default_url(runs), patience=10.0)


def _driver_error(error: BaseException) -> BaseException:
    wrapped = isinstance(error, optuna.exceptions.StorageInternalError)
    return error.__cause__ if wrapped and error.__cause__ else error


def _is_outage(error: BaseException) -> bool:
    error = _driver_error(error)
    if not isinstance(error, DBAPIError):
        return False
    if code := getattr(error.orig, "sqlite_errorname", None):
        return bool(code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")))
    return error.connection_invalidated or isinstance(error, sql.exc.OperationalError)


def _cause(error: BaseException) -> str:
    error = _driver_error(error)
    line = str(getattr(error, "orig", error)).splitlines()[0]
    return " ".join(line.rpartition("failed: ")[2].split())
