"""Listening for the dashboard's requests."""

import socket
import threading
from collections.abc import Callable
from functools import partial

from waitress.server import create_server

from hpo.errors import InputError
from hpo.learners.base import Learner, Learners
from hpo.reporting.dashboard.guard import Guard, is_loopback
from hpo.storage.database import COMMAND_SECONDS, Database
from hpo.storage.url import StorageURL

THREADS = 4


def dashboard_app(
    database: Database,
    allow_edits: bool,
    password: str | None,
    learner_of: Learners = Learner,
    flags: str = "",
    first: str | None = None,
) -> Guard:
    """`flags` lead a command to the database. `first` is the study that is about to be opened."""
    # A second or two, which a launch spends in the dashboard's thread.
    import optuna_dashboard

    from hpo.reporting.dashboard.page import serve_page
    from hpo.reporting.dashboard.routes import Routes

    app = optuna_dashboard.wsgi(storage := database.optuna_storage(database.engine))
    routes = Routes(app, database, storage, learner_of, flags)
    serve_page(app, allow_edits)
    threading.Thread(target=routes.prefetch, args=[first], daemon=True).start()
    return Guard(app, allow_edits, password)


class Dashboard:
    """Listening from the moment that it is made; `serve` answers until interrupted."""

    def __init__(
        self,
        url: StorageURL,
        host: str,
        port: int,
        allow_edits: bool,
        password: str | None,
        learner_of: Learners = Learner,
        flags: str = "",
        first: str | None = None,
    ) -> None:
        if not password and not is_loopback(host):
            raise InputError(
                f"A dashboard on {host} can be reached by others: set HPO_DASHBOARD_PASSWORD, "
                "or leave out --host."
            )
        database = Database(url, COMMAND_SECONDS)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise InputError(
                f"Cannot listen on {host} port {port} ({cause}): choose another --port or --host."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        try:
            database.create_schema()  # or the dashboard fails until the first launch
        except BaseException:
            listener.close()
            raise
        self._listener = listener
        self._app = partial(
            dashboard_app, database, allow_edits, password, learner_of, flags, first
        )

    def serve(self, ready: Callable[[], None] = lambda: None) -> None:
        server = create_server(
            self._app(),
            sockets=[self._listener],
            threads=THREADS,
            ident="hpo",
            clear_untrusted_proxy_headers=False,
        )
        ready()
        server.run()
