"""One Optuna study's trials, cached, read incrementally and written a whole trial at a time."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sql

from hpo.storage import formats, optuna_tables
from hpo.storage.optuna_tables import TRIAL_SYSTEM, TRIAL_USER, set_attributes
from hpo.study.distributions import distribution_of
from hpo.study.spec import StudySpec
from hpo.study.trial import Annotation, Trial


class TrialStore:
    def __init__(self, study_id: int, spec: StudySpec) -> None:
        self.study_id, self.metric = study_id, spec.metric
        self.distributions = {key: distribution_of(d) for key, d in spec.space.dimensions.items()}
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
        """A new row for `trial`, which comes back with its number. A retry goes on from `lost`."""
        trial_id, number = optuna_tables.add_trial(connection, self.study_id, trial.state)
        self._write(connection, trial_id, trial := replace(trial, number=number))
        if lost:
            optuna_tables.copy_progress(connection, self._ids[lost.number], trial_id)
        else:
            params = {key: (value, self.distributions[key]) for key, value in trial.params.items()}
            optuna_tables.add_params(connection, trial_id, params)
        return trial

    def update(
        self,
        connection: sql.Connection,
        trial: Trial,
        points: Sequence[tuple[int, float]] = (),
        added: Annotation | None = None,
    ) -> None:
        trial_id = self._ids[trial.number]
        before = self._trials[trial_id]
        self._write(connection, trial_id, trial)
        if points and before.first_step is not None and points[0][0] <= before.step:
            # A retry has ended sooner than the attempt that was lost.
            optuna_tables.cut_curve(connection, trial_id, points[0][0])
        optuna_tables.add_points(connection, trial_id, points)
        if added:
            new = {key: each for key, each in added.params.items() if key not in before.params}
            optuna_tables.add_params(connection, trial_id, new)
            set_attributes(connection, TRIAL_USER, trial_id, added.attributes)
        if trial.state != before.state:
            optuna_tables.set_state(connection, trial_id, *trial.in_optuna(self.metric))
        if not trial.open:
            facts = formats.user_attributes(trial, self.metric)
            set_attributes(connection, TRIAL_USER, trial_id, facts, overwrite=False)

    @staticmethod
    def _write(connection: sql.Connection, trial_id: int, trial: Trial) -> None:
        document = {formats.TRIAL: formats.encode_trial(trial)}
        set_attributes(connection, TRIAL_SYSTEM, trial_id, document)
