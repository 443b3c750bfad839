"""A config as it is stored: its file, the keys that a stored one leaves out, and its digest."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from pydantic_core import to_json
from tomlkit.items import Array, Table

from hpo.files.toml import Section, fields_of, flatten, nest, read_table
from oneshot.config.recipes import FORMAT1
from oneshot.config.schema import REVISION, Config

FORMAT = 1


def read_config(path: Path) -> Config:
    table = read_table(path, FORMAT)
    table.pop("origin", None)
    return stored_config(table)


def stored_config(values: Mapping[str, Any]) -> Config:
    """As `Config.of`, but a key that is left out has the value that it had in format 1."""
    recipe = FORMAT1.get(str(values.get("recipe", "fast")), {})
    return Config.of(_schema_defaults() | recipe | flatten(values))


def digest(config: Config, fingerprint: str) -> str:
    """A name that only this training has, on the data with this fingerprint.

    It names files, so a key that is newer than format 1 counts only once it is put to use.
    """
    values, unchanged = config.flat(), stored_config({"recipe": config.recipe}).flat()
    first = {key: values.pop(key) for key in FORMAT1[config.recipe]}
    newer = "".join(f" {key}={v!r}" for key, v in sorted(values.items()) if v != unchanged[key])
    identity = f"{REVISION} {fingerprint} {to_json(nest(first)).decode()}{newer}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def config_text(
    config: Config, header: Sequence[str] = (), origin: Mapping[str, Any] | None = None
) -> str:
    """Every key of `config` with its meaning, under the comment lines of `header`."""
    document = tomlkit.document()
    for line in header:
        document.add(tomlkit.comment(line))
    document["format"] = FORMAT
    document["recipe"] = config.recipe
    if origin:
        document["origin"] = origin
    for name, section in config:
        if isinstance(section, Section):
            document[name] = _commented(section)
    return tomlkit.dumps(document)


def _commented(section: Section) -> Table:
    table = tomlkit.table()
    for key, value in section:
        item = tomlkit.item(value)
        if isinstance(item, Array):
            item.multiline(len(item) > 3)
        if meaning := type(section).model_fields[key].description:
            item.comment(meaning)
        table[key] = item
    return table


def _schema_defaults() -> dict[str, Any]:
    return {key: f.default for key, f in fields_of(Config).items() if not f.is_required()}
