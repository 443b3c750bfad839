"""Optuna's storage class, working through a connection or a pool of ours.

Its constructor opens two connections of its own, and may write to the database. So it is run only
once, on a database in memory, and each view is that object pointed at another database.
"""

from functools import cache
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.storages import RDBStorage

from hpo.errors import InputError
from hpo.storage.optuna_tables import REVISION


@cache
def installed_storage() -> RDBStorage:
    """An empty database, as the installed Optuna makes it."""
    shared = {"poolclass": sql.StaticPool, "connect_args": {"check_same_thread": False}}
    storage = RDBStorage("sqlite://", shared, skip_compatibility_check=True)
    if (found := storage.get_current_version()) != REVISION:
        raise InputError(
            f"Optuna {optuna.__version__} has revision {found} of its tables, and this version "
            f"writes {REVISION}: upgrade hpo, or install Optuna 5.1."
        )
    return storage


def optuna_view(bind: sql.Connection | sql.Engine, engine_options: dict[str, Any]) -> RDBStorage:
    """A view on `bind`. With `engine_options` it connects again once it is copied or pickled."""
    from sqlalchemy.orm import scoped_session, sessionmaker  # which reading a study does without

    view = RDBStorage.__new__(RDBStorage)
    vars(view).update(vars(installed_storage()))
    view.engine, view.scoped_session = bind.engine, scoped_session(sessionmaker(bind=bind))
    view.url, view.engine_kwargs = bind.engine.url.render_as_string(), engine_options
    return view
