"""What an error of the SQLite or PostgreSQL driver means."""

import re
import sqlite3

import optuna
import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

# A refused connection has no error code.
_FULL = re.compile("too many (connections|clients)|connection slots|no more connections")
_BUSY = "SQLITE_BUSY", "SQLITE_LOCKED"


def driver_error(error: BaseException) -> BaseException:
    wrapped = isinstance(error, optuna.exceptions.StorageInternalError)
    return error.__cause__ if wrapped and error.__cause__ else error


def is_outage(error: BaseException) -> bool:
    error = driver_error(error)
    if not isinstance(error, DBAPIError):
        return False
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorname", "").startswith(_BUSY)
    return error.connection_invalidated or isinstance(error, sql.exc.OperationalError)


def is_out_of_connections(error: BaseException) -> bool:
    return bool(_FULL.search(cause(error)))


def cause(error: BaseException) -> str:
    error = driver_error(error)
    line = str(getattr(error, "orig", error)).partition("\n")[0]
    return " ".join(line.rpartition("failed: ")[2].split())
