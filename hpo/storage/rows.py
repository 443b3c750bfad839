"""One Optuna study's trials, read incrementally and written a whole trial at a time.

Each row carries its whole `Trial` as one system attribute, which is all that we read. Optuna's own
columns (parameters, curve, value, user attributes) are written beside it for Optuna and the
dashboard, in bulk: Optuna's calls take three queries for each parameter, under the study's lock.
"""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql
from optuna import distributions

from hpo.search.trial import Trial
from hpo.space import Choice, Dimension, Space
from hpo.storage.tables import CURVES, PARAMS, TRIAL_SYSTEM, TRIAL_USER, TRIALS, VALUES

KEY = "hpo:trial"


class Rows:
    def __init__(self, study_id: int, space: Space) -> None:
        self.study_id = study_id
        self.distributions = {key: _distribution(d) for key, d in space.dimensions.items()}
        self.trials: dict[int, Trial] = {}
        """By Optuna's trial id, oldest first."""
        self._open: set[int] = set()
        self._ids: dict[int, int] = {}

    def refresh(self, connection: sql.Connection) -> list[Trial]:
        """Read what is new or may have changed. Call it before this transaction's writes, never
        after: what it keeps must have been committed."""
        changed = TRIALS.c.trial_id > next(reversed(self.trials), -1)
        query = (
            sql.select(TRIALS.c.trial_id, TRIALS.c.state, TRIAL_SYSTEM.c.value_json)
            .join(TRIAL_SYSTEM, TRIAL_SYSTEM.c.trial_id == TRIALS.c.trial_id)
            .where(TRIALS.c.study_id == self.study_id, TRIAL_SYSTEM.c.key == KEY)
            .where(changed | TRIALS.c.trial_id.in_(self._open))
            .order_by(TRIALS.c.trial_id)
        )
        for trial_id, state, text in connection.execute(query):
            trial = Trial.model_validate_json(text)
            if state != trial.state:  # ended by hand, in the dashboard or through Optuna
                trial = trial.but(state="PRUNED", stop="given up", error=1.0, detail="by hand")
            self.trials[trial_id], self._ids[trial.number] = trial, trial_id
            (self._open.add if trial.open else self._open.discard)(trial_id)
        return list(self.trials.values())

    def get(self, number: int) -> Trial | None:
        return self.trials.get(self._ids.get(number, -1))

    def add(self, connection: sql.Connection, trial: Trial) -> Trial:
        """A new row for `trial`, which comes back with its number."""
        count = sql.select(sql.func.count()).where(TRIALS.c.study_id == self.study_id)
        trial = trial.but(number=connection.scalar(count))
        row = {"study_id": self.study_id, "number": trial.number, "datetime_start": _now()}
        insert = TRIALS.insert().values(state=_word(trial.state), **row)
        trial_id = connection.scalar(insert.returning(TRIALS.c.trial_id))
        params = [
            {
                "param_name": key,
                "param_value": distribution.to_internal_repr(trial.params[key]),
                "distribution_json": distributions.distribution_to_json(distribution),
            }
            for key, distribution in self.distributions.items()
        ]
        _insert(connection, PARAMS, trial_id, params)
        _insert(connection, TRIAL_SYSTEM, trial_id, [_record(trial)])
        self._write_curve(connection, trial_id, trial, 0)
        return trial

    def update(self, connection: sql.Connection, trial: Trial) -> None:
        trial_id = self._ids[trial.number]
        before = self.trials[trial_id]
        mine = (TRIAL_SYSTEM.c.trial_id == trial_id) & (TRIAL_SYSTEM.c.key == KEY)
        connection.execute(TRIAL_SYSTEM.update().where(mine).values(_record(trial)))
        self._write_curve(connection, trial_id, trial, before.epochs)
        if trial.state == before.state:
            return
        row = {"state": _word(trial.state), "datetime_complete": None if trial.open else _now()}
        connection.execute(TRIALS.update().where(TRIALS.c.trial_id == trial_id).values(row))
        if trial.finished:
            value = {"objective": 0, "value": trial.error, "value_type": _word("FINITE")}
            connection.execute(VALUES.insert().values(trial_id=trial_id, **value))
        if not trial.open:
            facts = _facts(trial)
            ours = (TRIAL_USER.c.trial_id == trial_id) & TRIAL_USER.c.key.in_(facts)
            connection.execute(TRIAL_USER.delete().where(ours))
            rows = [{"key": key, "value_json": json.dumps(value)} for key, value in facts.items()]
            _insert(connection, TRIAL_USER, trial_id, rows)

    @staticmethod
    def _write_curve(connection: sql.Connection, trial_id: int, trial: Trial, after: int) -> None:
        points = [{"step": e, "intermediate_value": error} for e, error in trial.curve if e > after]
        _insert(connection, CURVES, trial_id, points, intermediate_value_type=_word("FINITE"))


def _insert(
    connection: sql.Connection,
    table: sql.TableClause,
    trial_id: int,
    rows: list[dict[str, Any]],
    **shared: Any,
) -> None:
    if rows:
        connection.execute(
            table.insert().values(shared), [{"trial_id": trial_id, **r} for r in rows]
        )


def _word(name: str) -> sql.ColumnElement[Any]:
    """A member of one of Optuna's enums, which PostgreSQL will not take as a string parameter."""
    return sql.literal_column(f"'{name}'")


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _record(trial: Trial) -> dict[str, str]:
    return {"key": KEY, "value_json": trial.model_dump_json()}


def _facts(trial: Trial) -> dict[str, Any]:
    facts = {key: getattr(trial, key) for key in ("stop", "epochs", "cost", "seed")}
    facts |= {"seconds": round(trial.seconds, 2), "config": trial.ordinal, **trial.conditions}
    return facts | ({"detail": trial.detail} if trial.detail else {})


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.choices)
    if dimension.whole:
        low, high = int(dimension.low), int(dimension.high)
        return distributions.IntDistribution(low, high, step=dimension.step)
    log = dimension.spacing == "log" and dimension.low > 0
    return distributions.FloatDistribution(dimension.low, dimension.high, log=log)
