"""One Optuna study's trials, cached, read incrementally and written a whole trial at a time."""

import json
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sql

from hpo.storage import formats, optuna_tables
from hpo.storage.optuna_tables import TRIAL_SYSTEM, TRIAL_USER, get_attribute, set_attributes
from hpo.study.distributions import distribution_of
from hpo.study.space import Params
from hpo.study.spec import StudySpec
from hpo.study.trial import Annotation, Queued, Trial


class TrialStore:
    def __init__(self, study_id: int, spec: StudySpec) -> None:
        self.study_id, self.spec = study_id, spec
        self._trials: dict[int, Trial] = {}  # by Optuna's trial id, oldest first
        self._queue: dict[int, Queued] = {}
        self._open: dict[int, tuple[str, str | None]] = {}  # as each was last read
        self._ids: dict[int, int] = {}  # by number
        self._newest = -1

    def refresh(self, connection: sql.Connection) -> tuple[list[Trial], list[Queued]]:
        """Read what is new or may have changed. Call it before this transaction's writes, never
        after: what it keeps must have been committed."""
        for trial_id, number, state, text in optuna_tables.changed_trials(
            connection, self.study_id, formats.TRIAL, self._newest, list(self._open)
        ):
            if self._open.get(trial_id) != (state, text):
                self._ids[number] = trial_id
                if self._read(connection, trial_id, number, state, text):
                    self._open[trial_id] = state, text
                else:
                    self._open.pop(trial_id, None)
                self._newest = max(self._newest, trial_id)
        return list(self._trials.values()), list(self._queue.values())

    def get(self, number: int) -> Trial | None:
        return self._trials.get(self._ids.get(number, -1))

    def enqueue(self, connection: sql.Connection, params: Params) -> int:
        """Add a row as Optuna's `enqueue_trial` does, and give its number."""
        trial_id, number = optuna_tables.add_trial(connection, self.study_id, "WAITING")
        set_attributes(connection, TRIAL_SYSTEM, trial_id, {formats.QUEUED: params})
        return number

    def add(self, connection: sql.Connection, trial: Trial, lost: Trial | None = None) -> Trial:
        """`trial`, with the number of a new row or of its row in the queue.

        A retry goes on from `lost`.
        """
        if trial.queued and not lost:
            trial_id = self._ids[trial.number]
            optuna_tables.set_state(connection, trial_id, *trial.in_optuna(self.spec.metric), 0)
        else:
            trial_id, number = optuna_tables.add_trial(connection, self.study_id, trial.state)
            trial = replace(trial, number=number)
        self._write(connection, trial_id, trial)
        if lost:
            optuna_tables.copy_progress(connection, self._ids[lost.number], trial_id)
        else:
            dimensions = self.spec.space.dimensions
            params = {k: (v, distribution_of(dimensions[k])) for k, v in trial.params.items()}
            optuna_tables.add_params(connection, trial_id, params)
        return trial

    def update(
        self,
        connection: sql.Connection,
        trial: Trial,
        points: Sequence[tuple[int, float]] = (),
        added: Annotation | None = None,
    ) -> None:
        trial_id, metric = self._ids[trial.number], self.spec.metric
        before = self._trials[trial_id]
        if points and before.first_step is not None and points[0][0] <= before.step:
            # A retry has ended sooner than the attempt that was lost.
            optuna_tables.cut_curve(connection, trial_id, points[0][0])
        optuna_tables.add_points(connection, trial_id, points)
        if added:
            new = {key: each for key, each in added.params.items() if key not in before.params}
            optuna_tables.add_params(connection, trial_id, new)
            set_attributes(connection, TRIAL_USER, trial_id, added.attributes)
        self._write(connection, trial_id, trial)
        if trial.state != before.state:
            trained = None if before.state == "RUNNING" else trial.seconds
            optuna_tables.set_state(connection, trial_id, *trial.in_optuna(metric), trained)
        if trial.paused:
            where = f"after {metric.step} {trial.step}, at {metric.show(trial.value or 0.0)}"
            set_attributes(connection, TRIAL_USER, trial_id, {formats.PAUSED: where})
        elif before.paused or (trial.stop == "pruned" and self.spec.search.pruner == "pause"):
            optuna_tables.delete_attribute(connection, TRIAL_USER, trial_id, formats.PAUSED)

    def _read(
        self, connection: sql.Connection, trial_id: int, number: int, state: str, text: str | None
    ) -> bool:
        """Whether the row may yet change."""
        self._queue.pop(trial_id, None)
        if text is None:  # Optuna made it, or `enqueue`
            if state == "WAITING":
                params = get_attribute(connection, TRIAL_SYSTEM, trial_id, formats.QUEUED)
                self._queue[trial_id] = Queued(number, params or {})
            return state == "WAITING"
        trial = formats.decode_trial(json.loads(text))
        if state != trial.in_optuna(self.spec.metric)[0]:  # ended in the dashboard, or by Optuna
            trial = replace(trial, state="FAILED", stop="given up", value=None, detail="by hand")
        late = trial_id not in self._trials and trial_id < self._newest  # it was in the queue
        self._trials[trial_id] = trial
        if late:
            self._trials = dict(sorted(self._trials.items()))
        return trial.open

    def _write(self, connection: sql.Connection, trial_id: int, trial: Trial) -> None:
        document = {formats.TRIAL: formats.encode_trial(trial)}
        set_attributes(connection, TRIAL_SYSTEM, trial_id, document)
        if not trial.open:
            facts = formats.user_attributes(trial, self.spec.metric)
            set_attributes(connection, TRIAL_USER, trial_id, facts, overwrite=False)
