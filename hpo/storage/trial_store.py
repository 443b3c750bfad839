"""One Optuna study's trials, cached, read incrementally and written a whole trial at a time."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

import sqlalchemy as sql
from optuna.trial import FrozenTrial

from hpo.storage import formats, optuna_tables
from hpo.storage.adoption import OUTSIDE
from hpo.storage.database import Database
from hpo.storage.optuna_tables import TRIAL_SYSTEM, TRIAL_USER, get_attribute, set_attributes
from hpo.study.distributions import distribution_of
from hpo.study.space import Params
from hpo.study.spec import StudySpec
from hpo.study.trial import Annotation, Queued, Trial
from hpo.study.trials import Trials


class TrialStore:
    def __init__(self, study_id: int, spec: StudySpec, database: Database) -> None:
        self.study_id, self.spec, self.database = study_id, spec, database
        self.rows = Trials()
        self.queue: dict[int, Queued] = {}
        self.foreign: dict[int, FrozenTrial] = {}
        """By number: the rows that plain Optuna has ended, which our documents do not yet show."""
        self.ids: dict[int, int] = {}
        """Optuna's ids, by number."""
        self.added: dict[int, int] = {}
        """The same, of the row that this process added last. Its commit may have failed."""
        self._open: dict[int, tuple[str, str | None]] = {}  # by id, as each was last read
        self._newest = -1

    def refresh(self, connection: sql.Connection) -> None:
        """Read what is new or may have changed. Call it before this transaction's writes, never
        after: what it keeps must have been committed."""
        found = optuna_tables.changed_trials(
            connection, self.study_id, formats.TRIAL, self._newest, self._open
        )
        news = [row for row in found if self._open.get(row[0]) != (row[2], row[3])]
        trials = {n: formats.decode_trial(json.loads(text)) for _, n, _, text in news if text}
        # Nothing is kept until all is read, as the connection may be lost on the way.
        queue, foreign = dict[int, Queued](), dict[int, int]()
        for trial_id, number, state, _ in news:
            if trial := trials.get(number):
                told = trial.detail == OUTSIDE and state in ("COMPLETE", "PRUNED")
                # Earlier formats show a paused trial as waiting.
                shown = trial.in_optuna(self.spec.metric)[0], "WAITING" * trial.paused
                if told or (trial.open and state not in shown):
                    foreign[number] = trial_id
            elif state == "WAITING":
                keys = formats.QUEUED, formats.PREFERRED
                parts = (get_attribute(connection, TRIAL_SYSTEM, trial_id, k) or {} for k in keys)
                queue[number] = Queued(number, *parts)
            elif state != "RUNNING":
                foreign[number] = trial_id
        frozen = self._frozen(connection, foreign.values())
        for trial_id, number, state, text in news:
            self.ids[number], self._newest = trial_id, max(self._newest, trial_id)
            for each in (self.queue, self.foreign):
                each.pop(number, None)
            self._open[trial_id] = state, text
            if number in trials and number not in foreign and state not in ("WAITING", "RUNNING"):
                del self._open[trial_id]
        self.queue |= queue
        self.foreign |= frozen
        self.rows = self.rows.with_rows(trials.values()) if trials else self.rows

    def enqueue(self, connection: sql.Connection, params: Params, preferred: Params) -> int:
        """Add a row as Optuna's `enqueue_trial` does, and give its number."""
        trial_id, number = optuna_tables.add_trial(connection, self.study_id, "WAITING")
        values = {formats.QUEUED: params} | ({formats.PREFERRED: preferred} if preferred else {})
        set_attributes(connection, TRIAL_SYSTEM, trial_id, values)
        return number

    def add(self, connection: sql.Connection, trial: Trial, lost: Trial | None = None) -> Trial:
        """`trial`, with the number of a new row or of its row in the queue.

        A retry goes on from `lost`.
        """
        if trial.queued and not lost:
            trial_id = self.ids[trial.number]
            self._set_state(connection, trial, 0)
        else:
            trial_id, number = optuna_tables.add_trial(connection, self.study_id, trial.state)
            trial, self.added = replace(trial, number=number), {number: trial_id}
        if lost:
            optuna_tables.copy_progress(connection, self.ids[lost.number], trial_id)
        else:
            dimensions = self.spec.space.dimensions
            known = ((k, v, dimensions[k]) for k, v in trial.params.items() if k in dimensions)
            params = {key: (value, distribution_of(each)) for key, value, each in known}
            optuna_tables.add_params(connection, trial_id, params)
        self._write(connection, trial_id, trial)
        return trial

    def adopt(self, connection: sql.Connection, trial: Trial) -> None:
        """Store our document for a foreign row, and change nothing else of it."""
        document = {formats.TRIAL: formats.encode_trial(trial)}
        set_attributes(connection, TRIAL_SYSTEM, self.ids[trial.number], document)

    def update(
        self,
        connection: sql.Connection,
        trial: Trial,
        points: Sequence[tuple[int, float]] = (),
        added: Annotation | None = None,
    ) -> None:
        trial_id, metric = self.ids[trial.number], self.spec.metric
        before = self.rows.get(trial.number) or trial
        optuna_tables.add_points(connection, trial_id, points)
        if trial.step < before.step:  # a retry has ended sooner than the attempt that was lost
            optuna_tables.cut_curve(connection, trial_id, trial.step)
        if added:
            new = {key: each for key, each in added.params.items() if key not in before.params}
            optuna_tables.add_params(connection, trial_id, new)
            set_attributes(connection, TRIAL_USER, trial_id, added.attributes)
            set_attributes(connection, TRIAL_SYSTEM, trial_id, added.system_attributes)
        self._write(connection, trial_id, trial)
        if trial.state != before.state and not before.finished:
            trained = None if before.state == "RUNNING" else trial.seconds
            self._set_state(connection, trial, trained)
        if trial.paused:
            where = f"after {metric.step} {trial.step}, at {metric.show(trial.value or 0.0)}"
            set_attributes(connection, TRIAL_USER, trial_id, {formats.PAUSED: where})
        elif before.paused or (trial.stop == "pruned" and self.spec.search.pruner == "pause"):
            optuna_tables.delete_attribute(connection, TRIAL_USER, trial_id, formats.PAUSED)

    def show_paused(self, connection: sql.Connection) -> None:
        for trial in (each for each in self.rows.open if each.paused):
            self._set_state(connection, trial, trial.seconds)

    def _set_state(self, connection: sql.Connection, trial: Trial, seconds: float | None) -> None:
        """Optuna takes a value for every objective, or for none."""
        state, first = trial.in_optuna(self.spec.metric)
        whole = first is not None and len(trial.others) == len(self.spec.others)
        values = (first or 0.0, *trial.others) if whole else ()
        optuna_tables.set_state(connection, self.ids[trial.number], state, values, seconds)

    def _frozen(self, connection: sql.Connection, ids: Collection[int]) -> dict[int, FrozenTrial]:
        """The rows of those ids as Optuna reads them, by number."""
        if not (ids := set(ids)):
            return {}
        view = self.database.optuna_storage(connection)
        rows = view._get_trials(self.study_id, None, set(), min(ids) - 1)
        return {row.number: row for row in rows if row._trial_id in ids}

    def _write(self, connection: sql.Connection, trial_id: int, trial: Trial) -> None:
        document = {formats.TRIAL: formats.encode_trial(trial)}
        set_attributes(connection, TRIAL_SYSTEM, trial_id, document)
        if not trial.open:
            facts = formats.user_attributes(trial, self.spec.metric)
            set_attributes(connection, TRIAL_USER, trial_id, facts, overwrite=False)
