"""The columns of Optuna's tables that are used directly, and the one table that is our own."""

from typing import Any

import sqlalchemy as sql


def _optuna(name: str, columns: str, *typed: sql.ColumnClause[Any]) -> sql.TableClause:
    return sql.table(name, *map(sql.column, columns.split()), *typed)


STUDIES = _optuna("studies", "study_id study_name")
STUDY_SYSTEM = _optuna("study_system_attributes", "study_id key value_json")
STUDY_USER = _optuna("study_user_attributes", "study_id key value_json")
TRIALS = _optuna(
    "trials",
    "trial_id number study_id state",
    sql.column("datetime_start", sql.DateTime),
    sql.column("datetime_complete", sql.DateTime),
)
TRIAL_SYSTEM = _optuna("trial_system_attributes", "trial_id key value_json")
TRIAL_USER = _optuna("trial_user_attributes", "trial_id key value_json")
PARAMS = _optuna("trial_params", "trial_id param_name param_value distribution_json")
VALUES = _optuna("trial_values", "trial_id objective value value_type")
CURVES = _optuna(
    "trial_intermediate_values", "trial_id step intermediate_value intermediate_value_type"
)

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
