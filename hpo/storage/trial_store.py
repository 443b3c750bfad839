"""One Optuna study's trials, cached, read incrementally and written a whole trial at a time."""

from dataclasses import replace

import sqlalchemy as sql
from optuna import distributions

from hpo.storage import formats, optuna_tables
from hpo.storage.optuna_tables import TRIAL_SYSTEM, TRIAL_USER, set_attributes
from hpo.study.space import Choice, Dimension
from hpo.study.spec import StudySpec
from hpo.study.trial import Report, Trial


class TrialStore:
    def __init__(self, study_id: int, spec: StudySpec) -> None:
        self.study_id, self.metric = study_id, spec.metric
        self.distributions = {key: _distribution(d) for key, d in spec.space.dimensions.items()}
        self._trials: dict[int, Trial] = {}  # by Optuna's trial id, oldest first
        self._open: set[int] = set()
        self._ids: dict[int, int] = {}  # by number

    def refresh(self, connection: sql.Connection) -> list[Trial]:
        """Read what is new or may have changed. Call it before this transaction's writes, never
        after: what it keeps must have been committed."""
        newest = next(reversed(self._trials), -1)
        for trial_id, state, stored in optuna_tables.changed_trials(
            connection, self.study_id, formats.TRIAL, newest, self._open
        ):
            trial = formats.decode_trial(stored)
            if state != trial.in_optuna(self.metric)[0]:  # ended in the dashboard, or by Optuna
                trial = replace(
                    trial, state="FAILED", stop="given up", value=None, detail="by hand"
                )
            self._trials[trial_id], self._ids[trial.number] = trial, trial_id
            (self._open.add if trial.open else self._open.discard)(trial_id)
        return list(self._trials.values())

    def get(self, number: int) -> Trial | None:
        return self._trials.get(self._ids.get(number, -1))

    def add(self, connection: sql.Connection, trial: Trial, lost: Trial | None = None) -> Trial:
        """A new row for `trial`, which comes back with its number. A retry has `lost`'s curve."""
        trial_id, number = optuna_tables.add_trial(connection, self.study_id, trial.state)
        trial = replace(trial, number=number)
        params = {key: (value, self.distributions[key]) for key, value in trial.params.items()}
        optuna_tables.add_params(connection, trial_id, params)
        self._write(connection, trial_id, trial)
        if lost:
            optuna_tables.copy_curve(connection, self._ids[lost.number], trial_id)
        return trial

    def update(
        self, connection: sql.Connection, trial: Trial, report: Report | None = None
    ) -> None:
        trial_id = self._ids[trial.number]
        before = self._trials[trial_id]
        self._write(connection, trial_id, trial)
        if report and (report.step > before.step or not trial.open):
            if report.step <= before.step:  # a retry ended sooner than the attempt that was lost
                optuna_tables.cut_curve(connection, trial_id, report.step)
            optuna_tables.add_point(connection, trial_id, report.step, report.value)
        if trial.state != before.state:
            optuna_tables.set_state(connection, trial_id, *trial.in_optuna(self.metric))
        if not trial.open:
            facts = formats.user_attributes(trial, self.metric)
            set_attributes(connection, TRIAL_USER, trial_id, facts)

    @staticmethod
    def _write(connection: sql.Connection, trial_id: int, trial: Trial) -> None:
        document = {formats.TRIAL: formats.encode_trial(trial)}
        set_attributes(connection, TRIAL_SYSTEM, trial_id, document)


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.choices)
    if dimension.whole:
        low, high = int(dimension.low), int(dimension.high)
        return distributions.IntDistribution(low, high, step=dimension.step)
    log = dimension.spacing == "log" and dimension.low > 0
    return distributions.FloatDistribution(dimension.low, dimension.high, log=log)
