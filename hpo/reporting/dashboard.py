"""The real optuna-dashboard, behind a guard that makes it safe to share."""

import base64
import hmac
import ipaddress
import socket
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server

from hpo.errors import InputError
from hpo.storage.database import Database
from hpo.storage.url import StorageURL

THREADS = 4
HEADERS = [
    ("X-Frame-Options", "DENY"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """optuna-dashboard lets anyone who reaches it delete a study or set a trial's result."""

    def __init__(self, app: WSGIApplication, allow_edits: bool, password: str | None) -> None:
        self.app, self.allow_edits, self.password = app, allow_edits, password

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if refusal := self._refusal(request):
            status, reason = refusal
            ask = [("WWW-Authenticate", 'Basic realm="hpo"')] if status.startswith("401") else []
            start(status, [("Content-Type", "application/json"), *ask, *HEADERS])
            return [f'{{"reason": "{reason}"}}'.encode()]

        def guarded(status: str, headers: list[tuple[str, str]], error: Any = None) -> Any:
            return start(status, [*headers, *HEADERS], error)

        return self.app(request, guarded)

    def _refusal(self, request: WSGIEnvironment) -> tuple[str, str] | None:
        host = request.get("HTTP_HOST", "")
        reads = request["REQUEST_METHOD"] in ("GET", "HEAD")
        # Without a password, a page could reach us by pointing its own host name at 127.0.0.1.
        if not self.password and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return "403 Forbidden", "Open the dashboard as localhost or 127.0.0.1."
        link = reads and request.get("HTTP_SEC_FETCH_DEST") == "document"
        foreign = request.get("HTTP_SEC_FETCH_SITE") in ("cross-site", "same-site") and not link
        if foreign or urlsplit(request.get("HTTP_ORIGIN", f"//{host}")).netloc != host:
            return "403 Forbidden", "Other sites cannot use the dashboard."
        if self.password and not self._signed_in(request.get("HTTP_AUTHORIZATION", "")):
            return "401 Unauthorized", "Sign in with any name and the dashboard's password."
        if not reads and not self.allow_edits:
            return "403 Forbidden", "The dashboard is read-only: start it with --allow-edits."
        return None

    def _signed_in(self, header: str) -> bool:
        try:
            given = base64.b64decode(header.removeprefix("Basic ")).partition(b":")[2]
        except ValueError:
            return False
        return hmac.compare_digest(given, (self.password or "").encode())


def dashboard_app(url: StorageURL, allow_edits: bool, password: str | None) -> Guard:
    import optuna_dashboard  # a second or two, which a launch spends in the dashboard's thread

    database = Database(url, connections=THREADS)
    database.create_schema()  # or the dashboard fails until the first launch
    database.prepare_optuna()
    app = optuna_dashboard.wsgi(database.optuna_storage(database.engine))
    return Guard(app, allow_edits, password)


class Dashboard:
    """Listening from the moment that it is made; `serve` answers until interrupted."""

    def __init__(
        self, url: StorageURL, host: str, port: int, allow_edits: bool, password: str | None
    ) -> None:
        if not password and not is_loopback(host):
            raise InputError(
                f"A dashboard on {host} can be reached by others: set HPO_DASHBOARD_PASSWORD, "
                "or leave out --host."
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise InputError(
                f"Cannot listen on {host} port {port} ({cause}): choose another --port or --host."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        self._listener, self._app = listener, partial(dashboard_app, url, allow_edits, password)

    def serve(self, ready: Callable[[], None] = lambda: None) -> None:
        server = create_server(self._app(), sockets=[self._listener], threads=THREADS, ident="hpo")
        ready()
        server.run()
