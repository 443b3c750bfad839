"""Transactions on SQLite or PostgreSQL: locked, so that counts are exact, and retried in outages.

The schema is Optuna's. Its own calls each commit alone, so a crash between two of them
leaves half a trial. Here a whole change is one transaction, and Optuna's calls can join it.
"""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy as sql
import tenacity
from sqlalchemy.exc import DBAPIError

from hpo.errors import InputError, OutageError, StudyError
from hpo.storage.driver_errors import cause, driver_error, is_out_of_connections, is_outage
from hpo.storage.heartbeats import WORKERS
from hpo.storage.optuna_tables import REVISION, create_tables, foreign_tables, schema_revision
from hpo.storage.optuna_view import installed_storage, optuna_view
from hpo.storage.url import StorageURL, default_url, parse_url

LOG = logging.getLogger("hpo")
OUTAGE_SECONDS = 600.0
COMMAND_SECONDS = 10.0
"""The patience of a command that has no work in hand."""
QUIET_SECONDS = 10.0
"""A longer wait for the database is announced."""
_SCHEMA_LOCK = 0x68706F  # "hpo"; a study's lock is this and a hash of its name
_FREE_ONE = "use fewer workers, end its other connections, or raise its limit"

T = TypeVar("T")


class Database:
    """One connection, which threads take turns at."""

    def __init__(self, url: StorageURL, patience: float = 0.0) -> None:
        """A transaction is retried for `patience` seconds while the database is out of reach."""
        self.url, self.patience = url, patience
        self.give_up: Callable[[], bool] = lambda: False
        """Ends the retrying early."""
        self.contact_since = time.monotonic()
        """When the last failure to reach the database ended."""
        self.engine = sql.create_engine(
            url.engine_url,
            pool_size=1,
            max_overflow=0,
            pool_timeout=OUTAGE_SECONDS,
            pool_pre_ping=not url.file,
            **self._engine_options(),
        )
        self._turn = threading.RLock()
        if url.read_only:
            sql.event.listen(self.engine, "connect", lambda c, _: c.execute("PRAGMA query_only=1"))

    def close(self) -> None:
        self.engine.dispose()

    def has_schema(self) -> bool:
        """Whether it has our tables. As the first contact, this waits for no outage."""
        if self.url.file and not self.url.file.exists():
            return False
        try:
            with self._naming_damage(), self.engine.connect() as connection:
                found = sql.inspect(connection).has_table(WORKERS.name)
                if found:
                    self._check_revision(connection)
                return found
        except DBAPIError as error:
            fix = "check that it is running, and the URL and password"
            fix = "check the file's path and permissions" if self.url.file else fix
            raise InputError(
                f"Cannot use the database {self.url} ({cause(error)}): "
                f"{_FREE_ONE if is_out_of_connections(error) else fix}."
            ) from None

    def create_schema(self) -> None:
        """Make all of the tables or none. Many processes may call this at once."""
        if self.has_schema():
            return

        def create(connection: sql.Connection) -> None:
            if schema_revision(connection) is None:
                if taken := foreign_tables(connection):
                    raise InputError(
                        f"{self.url} has a table {taken[0]!r} that is not Optuna's, and is left as "
                        "it is: use another database."
                    )
                create_tables(connection)
            self._check_revision(connection)
            WORKERS.create(connection, checkfirst=True)

        self.prepare_optuna()
        if self.url.read_only:
            raise InputError(f"{self.url} holds no study, and is read-only: drop mode=ro.")
        if self.url.file:
            self.url.file.parent.mkdir(parents=True, exist_ok=True)
        self._run("", create)

    @cached_property
    def identity(self) -> str:
        """What tells this database from a copy or a restored backup, by any route to it."""
        if self.url.file:
            return str(self.url.file)
        query = sql.text("SELECT system_identifier, current_database() FROM pg_control_system()")
        return self.read(lambda connection: "{} {}".format(*connection.execute(query).one()))

    def check_sound(self) -> None:
        """Read the whole of a SQLite file: damage to an index may otherwise only hide some rows."""
        if not self.url.file:
            return
        try:
            with self._turn, self.engine.connect() as connection:
                if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok":
                    return
        except (DBAPIError, UnicodeDecodeError) as error:  # its message may quote the damage
            if isinstance(error, sql.exc.OperationalError):  # locked, or it cannot be opened
                return
        raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.url.file} is damaged, or is no SQLite database: check the path, "
            "restore it from a backup, or salvage it with `.recover` in sqlite3."
        )

    def check_room(self, workers: int) -> None:
        """Refuse more workers than the server has connections for, as some would only wait."""
        with ExitStack() as opened:
            for _ in range(workers):
                opened.enter_context(closing(Database(self.url))).has_schema()

    def read(self, work: Callable[[sql.Connection], T]) -> T:
        return self._run(None, work)

    def write(self, study: str, work: Callable[[sql.Connection], T]) -> T:
        """Run `work` holding the study's lock. It may run again, even after its commit landed."""
        return self._run(study, work)

    def optuna_storage(self, bind: sql.Connection | sql.Engine) -> optuna.storages.RDBStorage:
        """Optuna's view of the database; given a connection, inside that one's transaction."""
        return optuna_view(bind, self._engine_options())

    def prepare_optuna(self) -> None:
        """Do the slow imports now, so that they do not happen while holding a lock."""
        installed_storage()

    def _check_revision(self, connection: sql.Connection) -> None:
        if (found := schema_revision(connection)) != REVISION:
            raise InputError(
                f"{self.url} has {f'revision {found}' if found else 'no revision'} of Optuna's "
                f"tables, and this version writes {REVISION}: upgrade hpo, run `optuna storage "
                "upgrade` if the database is the older, or use another database."
            )

    def _run(self, lock: str | None, work: Callable[[sql.Connection], T]) -> T:
        announced = False

        def failed(_: tenacity.RetryCallState) -> None:
            self.contact_since = float("inf")

        def announce(state: tenacity.RetryCallState) -> None:
            nonlocal announced
            error = state.outcome.exception() if state.outcome else None
            if error and not announced and (state.seconds_since_start or 0) >= QUIET_SECONDS:
                message = "Waiting up to %g s for the database %s (%s)."
                LOG.warning(message, self.patience, self.url, cause(error))
                announced = True

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_outage),
            wait=tenacity.wait_random_exponential(0.1, max=2),
            stop=lambda state: (state.seconds_since_start or 0) >= self.patience or self.give_up(),
            after=failed,
            before_sleep=announce,
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt, self._naming_damage(), self._transaction(lock) as connection:
                    result = work(connection)
        except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
            if is_outage(error):
                waited = f" for {self.patience:g} s" if self.patience and not self.give_up() else ""
                fix = f"{_FREE_ONE}," if is_out_of_connections(error) else "bring it back"
                raise OutageError(
                    f"The database {self.url} has been out of reach{waited} ({cause(error)}): "
                    f"{fix} and run the same command again."
                ) from None
            if isinstance(driver_error(error), sql.exc.IntegrityError):
                raise
            raise StudyError(
                f"The database {self.url} refused the work ({cause(error)}): "
                "put that right and run the same command again."
            ) from None
        self.contact_since = min(self.contact_since, time.monotonic())
        return result

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, optuna.exceptions.StorageInternalError, UnicodeDecodeError) as error:
            if self.url.file and "decode" in cause(error):  # a check of the structure would pass
                raise self._damaged() from None
            if not is_outage(error):
                self.check_sound()
            raise

    @contextmanager
    def _transaction(self, lock: str | None) -> Iterator[sql.Connection]:
        with self._turn, self.engine.begin() as connection:
            if self.url.file:
                connection.exec_driver_sql("BEGIN" if lock is None else "BEGIN IMMEDIATE")
            elif lock is not None:
                # A process that freezes while it holds the lock loses its session, and the lock.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")
                key = _SCHEMA_LOCK << 32 | zlib.crc32(lock.encode())
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(key)))
            yield connection

    def _engine_options(self) -> dict[str, Any]:
        options = {"connect_args": self._connect_args(), "hide_parameters": True}
        # At a stricter level, a transaction would not see what was written while it awaited a lock.
        return options if self.url.file else options | {"isolation_level": "READ COMMITTED"}

    def _connect_args(self) -> dict[str, Any]:
        if self.url.file:
            return {"timeout": self.url.lock_seconds, "check_same_thread": False}
        # Keep-alives notice a server that vanished without closing the connection.
        defaults = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 30_000,
            "application_name": "hpo",
            **self.url.secrets,
        }
        query = self.url.engine_url.query
        chosen = {key: value for key, value in defaults.items() if value and key not in query}
        return chosen | {
            "prepare_threshold": None,  # which connection poolers need
            "client_encoding": "utf8",  # or a SQL_ASCII database gives its text as bytes
        }


def connect(storage: str | None, runs: Path) -> Database:
    """The database at that URL, or else the SQLite file under `runs`."""
    if not isinstance(storage, str | None):
        raise InputError(f"The storage is a {type(storage).__name__}: give the database's URL.")
    return Database(parse_url(storage) if storage else default_url(runs), COMMAND_SECONDS)
