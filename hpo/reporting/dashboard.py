"""The real optuna-dashboard, behind a guard that makes it safe to share."""

import hmac
import ipaddress
import socket
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from bottle import parse_auth
from waitress.server import create_server

from hpo.errors import InputError
from hpo.storage.database import COMMAND_SECONDS, Database
from hpo.storage.url import StorageURL

THREADS = 4
PROXY_HEADERS = {
    f"HTTP_{name}"
    for name in (
        "FORWARDED",
        "VIA",
        "X_FORWARDED_FOR",
        "X_FORWARDED_HOST",
        "X_FORWARDED_PROTO",
        "X_REAL_IP",
    )
}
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


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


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
        # A proxy may give a host of its own, but shows itself by these or, as nginx, by HTTP/1.0.
        proxied = request.keys() & PROXY_HEADERS or request["SERVER_PROTOCOL"] == "HTTP/1.0"
        if not self.password and (proxied or not is_loopback(_host_name(host))):
            return "403 Forbidden", (
                "Open the dashboard as localhost or 127.0.0.1, or to reach it by another name, as "
                "behind a proxy, start it with HPO_DASHBOARD_PASSWORD set."
            )
        link = reads and request.get("HTTP_SEC_FETCH_DEST") == "document"
        site = request.get("HTTP_SEC_FETCH_SITE")
        if site in ("cross-site", "same-site") and not link:
            return "403 Forbidden", "Other sites cannot use the dashboard."
        # A proxy may have replaced Host. Over HTTPS the browser itself says whose page is asking.
        origin = request.get("HTTP_ORIGIN", f"//{host}").partition("//")[2]
        if site != "same-origin" and origin != host:
            return "403 Forbidden", (
                "Other sites cannot use the dashboard: if this is a proxy, have it pass on the "
                "Host header unchanged."
            )
        if self.password and not self._signed_in(request.get("HTTP_AUTHORIZATION", "")):
            return "401 Unauthorized", "Sign in with any name and the dashboard's password."
        if not reads and not self.allow_edits:
            return "403 Forbidden", "The dashboard is read-only: start it with --allow-edits."
        return None

    def _signed_in(self, header: str) -> bool:
        _, given = parse_auth(header) or ("", "")
        return hmac.compare_digest(given.encode(), (self.password or "").encode())


def dashboard_app(database: Database, allow_edits: bool, password: str | None) -> Guard:
    # A second or two, which a launch spends in the dashboard's thread.
    import optuna_dashboard

    from hpo.reporting.dashboard_routes import explain_proxies, heed_constraints, keep_studies_whole

    app = optuna_dashboard.wsgi(storage := database.optuna_storage(database.engine))
    heed_constraints(app, storage)
    keep_studies_whole(app, database)
    explain_proxies(app)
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
        self._app = partial(dashboard_app, database, allow_edits, password)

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
