"""Who may read the dashboard, and who may change anything through it."""

import hmac
import ipaddress
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from bottle import parse_auth

PROXY_HEADERS = {"HTTP_FORWARDED", "HTTP_VIA", "HTTP_X_REAL_IP"}
PROXY_HEADERS |= {f"HTTP_X_FORWARDED_{name}" for name in ("FOR", "HOST", "PROTO")}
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
