"""Which workers are alive. Time is the database's own, so machines need not agree on a clock."""

from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sql

WORKERS = sql.Table(
    "hpo_workers",
    sql.MetaData(),
    sql.Column("id", sql.String(64), primary_key=True),
    sql.Column("study", sql.String(64), nullable=False),
    sql.Column("host", sql.Text, nullable=False),
    sql.Column("pid", sql.Integer, nullable=False),
    sql.Column("device", sql.Text, nullable=False),
    sql.Column("last_seen", sql.Double, nullable=False),
)


@dataclass(frozen=True)
class WorkerInfo:
    id: str
    host: str
    pid: int
    device: str


def beat(connection: sql.Connection, study: str, worker: WorkerInfo) -> None:
    update = WORKERS.update().where(WORKERS.c.id == worker.id).values(last_seen=_now(connection))
    if not connection.execute(update).rowcount:
        row = asdict(worker) | {"study": study, "last_seen": _now(connection)}
        connection.execute(WORKERS.insert().values(row))


def now(connection: sql.Connection) -> float:
    return float(connection.execute(sql.select(_now(connection))).scalar_one())


def deregister(connection: sql.Connection, workers: list[str]) -> None:
    if workers:
        connection.execute(WORKERS.delete().where(WORKERS.c.id.in_(workers)))


def ages(connection: sql.Connection, study: str) -> dict[WorkerInfo, float]:
    """Each worker, with the seconds since its last heartbeat."""
    query = sql.select(WORKERS, (_now(connection) - WORKERS.c.last_seen).label("age"))
    query = query.where(WORKERS.c.study == study).order_by(WORKERS.c.host, WORKERS.c.pid)
    rows = connection.execute(query)
    return {WorkerInfo(r.id, r.host, r.pid, r.device): max(0.0, float(r.age)) for r in rows}


def _now(connection: sql.Connection) -> sql.ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return sql.literal_column("(julianday('now') - 2440587.5) * 86400").self_group()
    return sql.literal_column("extract(epoch from clock_timestamp())")
