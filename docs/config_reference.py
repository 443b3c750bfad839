"""Writes `config.md` from the schema.

python -m docs.config_reference
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from hpo.learners.siamese.configs import SiameseSearch
from hpo.tables import fields_of
from oneshot.config.schema import Config

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """<!-- Written from the schema by `python -m docs.config_reference`. -->

# Config keys

A *config* is everything that one training of the Siamese network needs. Its *recipe*, `fast` or
`paper`, supplies every key that a file leaves out; [the paper's page](paper.md#the-two-recipes)
compares the two. Set a key in a [study file](studies.md), or with `--set KEY=VALUE`.

`conv1` to `conv4` are the convolutions, `fc` is the fully connected layer that gives an image's
*embedding* (the vector by which it is compared), and `head` weighs the distance between two
embeddings. Omniglot's words serve for any data: a *character* is a class, an *alphabet* is a group
of classes, and a *drawer* stands for one image of each class. `encoder`, `stage1` and `stage2` are
for [a pretrained encoder](encoders.md), which takes the place of the convolutions and `fc`.
"""
SEARCH = """
## `[search]`

These are for study files only. [The search](search.md) explains them.

| Key | Meaning | Values | Default |
|---|---|---|---|"""
LIMITS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
KINDS = {bool: "true, false", int: "whole number", float: "number", str: "text"}


def allowed(field: FieldInfo) -> str:
    kinds = get_args(field.annotation) or (field.annotation,)
    if isinstance(kinds[0], str):
        return ", ".join(kinds)
    if isinstance(field.default, list):
        return "list of names" if kinds == (str,) else "list of whole numbers"
    limits = [
        f"{sign} {getattr(limit, name):,}"
        for limit in field.metadata
        for name, sign in LIMITS.items()
        if hasattr(limit, name)
    ]
    return ", ".join([KINDS[kinds[0]], *limits])


def row(key: str, field: FieldInfo, *defaults: Any) -> str:
    shown = ["none" if each is None else f"`{json.dumps(each)}`" for each in defaults]
    return f"| {' | '.join([f'`{key}`', str(field.description), allowed(field), *shown])} |"


def lines() -> Iterator[str]:
    fast, paper = (Config.of({"recipe": recipe}).flat() for recipe in ("fast", "paper"))
    yield INTRODUCTION
    yield "| Key | Meaning | Values | `fast` | `paper` |\n|---|---|---|---|---|"
    yield from (row(key, field, fast[key], paper[key]) for key, field in fields_of(Config).items())
    yield SEARCH
    yield from (row(k, f, f.default) for k, f in fields_of(SiameseSearch, "search.").items())


def page() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
