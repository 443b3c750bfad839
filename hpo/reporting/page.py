"""Filling a template. Everything is escaped, and pictures travel inside the page."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from hpo.files.outputs import REPORT, output


def write_page(path: Path, template: str, **values: Any) -> None:
    text = render(template, **values)
    with output(path, REPORT) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpo.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"percent": "{:.2%}".format, "data_url": data_url}
    return environment


def data_url(contents: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(contents).decode()}"
