"""What is stored with a study besides its trials, as attributes of the Optuna study."""

import json
from importlib import metadata
from typing import Any

import sqlalchemy as sql
from pydantic import BaseModel

from hpo.space import Params
from hpo.study import Study
from oneshot.errors import InputError

FORMAT = 1
DEFINITION, CONTROL, WINNER = "hpo:definition", "hpo:control", "winner"
FINALISTS = ".finalists"


class Definition(BaseModel):
    """Fixed when the study is created. With the data, it is all that a worker needs."""

    format: int = FORMAT
    uid: str
    study: Study
    fingerprint: str
    revision: int
    """The learner's revision, which changes when the same config would train differently."""
    starts: list[Params]
    versions: dict[str, str]


class Control(BaseModel):
    """What launchers and `hpo stop` tell the workers."""

    uid: str
    target: int
    closed: bool = False
    stops: int = 0
    """Counts `hpo stop`s. A worker leaves when it is no longer what it was at its start."""


def parse_definition(name: str, stored: dict[str, Any]) -> Definition:
    if stored["format"] > FORMAT:
        raise InputError(
            f"Study {name!r} has format {stored['format']} and this version reads up to {FORMAT}: "
            f"upgrade to hpo {stored['versions'].get('hpo', '')}."
        )
    return Definition.model_validate(stored)


def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("hpo", "torch", "optuna")}


def get_attribute(connection: sql.Connection, table: sql.TableClause, study: int, key: str) -> Any:
    query = sql.select(table.c.value_json).where(table.c.study_id == study, table.c.key == key)
    return json.loads(connection.scalar(query) or "null")


def set_attribute(
    connection: sql.Connection, table: sql.TableClause, study: int, key: str, value: BaseModel
) -> None:
    connection.execute(table.delete().where(table.c.study_id == study, table.c.key == key))
    row = {"study_id": study, "key": key, "value_json": value.model_dump_json()}
    connection.execute(table.insert().values(row))
