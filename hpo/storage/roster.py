"""Which workers are alive. Time is the database's own, so machines need not agree on a clock."""

from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sql

from hpo.storage.tables import WORKERS


@dataclass(frozen=True)
class Badge:
    id: str
    host: str
    pid: int
    device: str


def sign(connection: sql.Connection, study: str, badge: Badge) -> None:
    """Record a sign of life."""
    update = WORKERS.update().where(WORKERS.c.id == badge.id).values(last_seen=_now(connection))
    if not connection.execute(update).rowcount:
        row = asdict(badge) | {"study": study, "last_seen": _now(connection)}
        connection.execute(WORKERS.insert().values(row))


def strike(connection: sql.Connection, workers: list[str]) -> None:
    connection.execute(WORKERS.delete().where(WORKERS.c.id.in_(workers)))


def silences(connection: sql.Connection, study: str) -> dict[Badge, float]:
    """Each worker, with the seconds since its last sign of life."""
    columns = WORKERS.c
    silence = _now(connection) - columns.last_seen
    query = sql.select(columns.id, columns.host, columns.pid, columns.device, silence)
    rows = connection.execute(
        query.where(columns.study == study).order_by(columns.host, columns.pid)
    )
    return {Badge(*row[:4]): max(0.0, float(row[4])) for row in rows}


def _now(connection: sql.Connection) -> sql.ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return sql.literal_column("(julianday('now') - 2440587.5) * 86400").self_group()
    return sql.literal_column("extract(epoch from clock_timestamp())")
