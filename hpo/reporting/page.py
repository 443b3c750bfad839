"""Filling a template. Everything is escaped, and pictures travel inside the page."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from hpo.files.outputs import REPORT, output


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpo.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda rate: f"{rate:.2%}"
    environment.filters["data_url"] = data_url
    text = environment.get_template(template).render(values)
    with output(path, REPORT) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def data_url(contents: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(contents).decode()}"
