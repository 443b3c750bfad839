"""A config as a commented TOML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from oneshot.config import Config
from oneshot.tables import Section, read_table

FORMAT = 1


def read_config(path: Path) -> Config:
    table = read_table(path, FORMAT)
    table.pop("origin", None)
    return Config.of(table)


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
        if meaning := type(section).model_fields[key].description:
            item.comment(meaning)
        table[key] = item
    return table
