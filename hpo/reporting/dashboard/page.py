"""The dashboard's page: optuna-dashboard's own, with the changes that data alone cannot make."""

import gzip
import hashlib
import re
import tomllib
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

from bottle import Bottle, HTTPResponse, request

from hpo.errors import InputError

OURS, THEIRS = resources.files(__package__), resources.files("optuna_dashboard")
POLICY = (  # the parallel coordinates need eval
    "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; "
    "style-src 'self' data: 'unsafe-inline'; script-src 'self' 'unsafe-eval'"
)


def patched(bundle: bytes) -> bytes:
    for patch in tomllib.loads((OURS / "patches.toml").read_text("utf-8"))["patch"]:
        if len(parts := bundle.split(patch["old"].encode())) != 1 + patch.get("times", 1):
            raise InputError("This optuna-dashboard's page is unknown: install version 0.21.0.")
        bundle = patch["new"].encode().join(parts)
    return bundle


@cache
def script() -> bytes:
    bundle = patched((THEIRS / "public" / "bundle.js").read_bytes())
    return gzip.compress((OURS / "page.js").read_bytes() + bundle, 1, mtime=0)


def serve_page(app: Bottle, allow_edits: bool) -> None:
    """Its addresses are all relative, so that a proxy may put it under any path."""
    name = f"static/{hashlib.sha256(script()).hexdigest()[:16]}.js"
    style = f"<style>{(OURS / 'page.css').read_text('utf-8')}</style>"
    text = (THEIRS / "index.html").read_text("utf-8").replace("</head>", f"{style}</head>")
    text = text.replace("<body>", f'<body class="{"" if allow_edits else "read-only"}">')

    def page() -> Any:
        root = "../" * (urlsplit(request.environ["REQUEST_URI"]).path.count("/") - 1)
        head = (
            f'<link rel="icon" href="{root}favicon.ico"><script defer src="{root}{name}"></script>'
        )
        if study := re.match(r"/dashboard/studies/(\d+)", request.path):  # read as the script loads
            rows = f"{root}api/studies/{study[1]}?after=0"
            head += f'<link rel="preload" as="fetch" crossorigin href="{rows}">'
        body = text.replace('<script defer src="/static/bundle.js"></script>', head)
        return HTTPResponse(body, Content_Security_Policy=POLICY, Cache_Control="no-store")

    kept = {
        "Content-Type": "text/javascript; charset=utf-8",
        "Content-Encoding": "gzip",
        "Cache-Control": "private, max-age=31536000, immutable",
    }
    # It takes the place of the route for all static files, of which the bundle is the only one.
    app.route("/static/<filename:path>", "GET", lambda filename: HTTPResponse(script(), 200, kept))
    app.route("/dashboard<:re:(/.*)?>", "GET", page)
    app.route("/", "GET", lambda: HTTPResponse(status=302, Location="dashboard"))
    app.error(404, lambda _: "There is no such page. A proxy must take its sub-path off each path.")
