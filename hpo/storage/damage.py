"""Recognising a damaged SQLite file. It has no checksums, so a bad page may show as any error."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from hpo.errors import InputError, StudyError
from hpo.storage.driver_errors import driver_error, is_corruption, is_outage
from hpo.storage.url import StorageURL


@contextmanager
def naming_damage(url: StorageURL, engine: sql.Engine) -> Iterator[None]:
    try:
        yield
    except (InputError, StudyError):
        raise
    except Exception as error:
        if url.file and not is_outage(error) and _is_damaged(engine, error):
            raise damage(url) from None
        raise


def is_sound(connection: sql.Connection) -> bool:
    return bool(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok")


def damage(url: StorageURL) -> InputError:
    return InputError(
        f"{url.file} is damaged, or is no SQLite database: check the path, "
        "restore it from a backup, or salvage it with `.recover` in sqlite3."
    )


def _is_damaged(engine: sql.Engine, error: BaseException) -> bool:
    if isinstance(driver_error(error), DBAPIError) and is_corruption(error):
        return True
    try:
        with engine.connect() as connection:
            return not is_sound(connection)
    except (DBAPIError, UnicodeDecodeError) as second:
        return is_corruption(second)
