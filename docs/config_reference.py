"""Writes the table of config keys at the end of `reference.md`, from the schema.

python -m docs.config_reference
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from hpo.files.toml import fields_of
from hpo.learners.siamese.configs import SiameseSearch
from oneshot.config.schema import Config

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- Written by `python -m docs.config_reference`. -->\n"
LIMITS = ("ge", "≥"), ("gt", ">"), ("le", "≤"), ("lt", "<")
PATTERNS = {
    r"^(conv\d|fc|head)(?=\.(learning_rate|momentum|l2)$)": "*",
    r"^(conv|stage)\d": r"\1*",
}


def pattern(key: str) -> str:
    """The name of the row that a key shares with its like in other layers."""
    for expression, replacement in PATTERNS.items():
        key = re.sub(expression, replacement, key)
    return key


def meaning(field: FieldInfo) -> str:
    """The description, with any limits, or any choices that it does not name."""
    choices = [each for each in get_args(field.annotation) if isinstance(each, str)]
    text = str(field.description)
    found = ((sign, getattr(each, name, None)) for each in field.metadata for name, sign in LIMITS)
    if limits := [f"{sign}{limit:,}" for sign, limit in found if limit is not None]:
        return f"{text} ({', '.join(limits)})"
    return text if all(each in text for each in choices) else f"{text}: {', '.join(choices)}"


def shown(values: list[Any]) -> str:
    texts = ["none" if each is None else json.dumps(each).replace(" ", "") for each in values]
    return f"`{texts[0] if len(set(texts)) == 1 else '/'.join(texts)}`"


def page() -> str:
    recipes = [Config.of({"recipe": recipe}).flat() for recipe in ("fast", "paper")]
    fields, rows = fields_of(Config) | fields_of(SiameseSearch, "search."), defaultdict(list)
    for key in fields:
        rows[pattern(key)].append(key)
    lines = ["| Key | Meaning | Default |", "|---|---|---|"]
    for name, keys in rows.items():
        values = ([recipe.get(key, fields[key].default) for key in keys] for recipe in recipes)
        defaults = ", ".join(dict.fromkeys(map(shown, values)))
        lines.append(f"| `{name}` | {meaning(fields[keys[0]])} | {defaults} |")
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{written}{MARK}\n" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
