"""One stored study, and every change that can be made to it. Each change is one transaction.

A change may be run twice, when a commit lands but its acknowledgement is lost, so each is safe to
repeat. A change to a running trial first checks that the worker still owns it.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import optuna
import sqlalchemy as sql

from hpo.errors import StudyError
from hpo.search import ladder
from hpo.search.agenda import Agenda, after_crash
from hpo.search.trial import Trial
from hpo.storage import roster
from hpo.storage.database import Database
from hpo.storage.note import study_note
from hpo.storage.record import CONTROL, WINNER, Control, Definition, get_attribute, set_attribute
from hpo.storage.roster import Badge
from hpo.storage.rows import Rows
from hpo.storage.tables import STUDY_SYSTEM, STUDY_USER
from oneshot.stopping import Result

T = TypeVar("T")


class Ledger:
    def __init__(
        self, database: Database, name: str, definition: Definition, ids: tuple[int, int]
    ) -> None:
        self.database, self.name, self.definition = database, name, definition
        self.study, self.study_id = definition.study, ids[0]
        self._trials, self._reruns = (Rows(each, self.study.space) for each in ids)
        self.control = Control(uid=definition.uid, target=0)
        """As of the last transaction."""

    def agenda(self) -> Agenda:
        return self.database.read(self._refresh)

    def workers(self) -> dict[Badge, float]:
        return self.database.read(
            lambda connection: roster.silences(connection, self.definition.uid)
        )

    def steer(self, change: Callable[[Control, Agenda], Control]) -> None:
        """Change the target, close or reopen the search, or ask the workers to leave."""

        def work(connection: sql.Connection, agenda: Agenda) -> None:
            control = change(self.control, agenda)
            set_attribute(connection, STUDY_SYSTEM, self.study_id, CONTROL, control)
            self.control = control
            self._announce(
                connection, replace(agenda, target=control.target, closed=control.closed)
            )

        self._write(work)

    def claim(self, badge: Badge, propose: Callable[[Agenda], Trial | None]) -> Trial | None:
        """Give the worker a trial that is waiting, else a new one, else a finalist's re-run."""

        def work(connection: sql.Connection, agenda: Agenda) -> Trial | None:
            roster.sign(connection, self.definition.uid, badge)
            if mine := agenda.held(lambda worker: worker == badge.id):
                return mine[0]
            if waiting := agenda.waiting():
                taken = waiting.but(state="RUNNING", worker=badge.id)
                self._rows(taken).update(connection, taken)
                return taken
            new = propose(agenda) if agenda.wants_new_trial else agenda.new_rerun()
            return self._rows(new).add(connection, new.but(worker=badge.id)) if new else None

        return self._write(work)

    def report(self, trial: Trial, result: Result) -> Trial | None:
        """Record a validation and apply the pruner. None means that the trial is no longer ours."""

        def change(stored: Trial, agenda: Agenda) -> list[Trial]:
            stored = stored.but(seconds=trial.seconds, conditions=trial.conditions)
            return [ladder.advance(self.study, stored, result, agenda.trials)]

        return self._change_own(trial, change)

    def too_large(self, trial: Trial, detail: str) -> Trial | None:
        ended = {"state": "PRUNED", "stop": "too large", "error": 1.0, "detail": detail}
        return self._change_own(trial, lambda stored, _: [stored.but(**ended)])

    def crashed(self, trial: Trial, cause: str) -> Trial | None:
        return self._change_own(trial, lambda stored, _: after_crash(stored, cause))

    def hand_back(self, worker: str, leaving: bool = True) -> None:
        """Let any worker take this one's trial up where it left off. It is no failed attempt."""

        def work(connection: sql.Connection, agenda: Agenda) -> None:
            for trial in agenda.held(lambda owner: owner == worker):
                self._rows(trial).update(connection, trial.but(state="WAITING", worker=None))
            if leaving:
                roster.strike(connection, [worker])

        self._write(work)

    def bury(self, worker: str, cause: str) -> None:
        """Retry the trial of a worker that is known to be dead."""

        def work(connection: sql.Connection, agenda: Agenda) -> None:
            self._lose(connection, agenda, agenda.held(lambda owner: owner == worker), cause)
            roster.strike(connection, [worker])

        self._write(work)

    def beat(self, badge: Badge, grace: float) -> Agenda:
        """Give a sign of life, and retry the trials of workers silent for over `grace` seconds."""

        def work(connection: sql.Connection, agenda: Agenda) -> Agenda:
            roster.sign(connection, self.definition.uid, badge)
            # After an outage everyone looks dead, so the others get time to speak first.
            if time.monotonic() - self.database.contact_since > grace / 2:
                silences = roster.silences(connection, self.definition.uid)
                alive = {each.id for each, silence in silences.items() if silence <= grace}
                lost = agenda.held(lambda worker: worker not in alive)
                self._lose(connection, agenda, lost, f"its worker was silent for {grace:g} s")
                if dead := [each.id for each in silences if each.id not in alive]:
                    roster.strike(connection, dead)
            return agenda

        return self._write(work)

    def _change_own(
        self, trial: Trial, change: Callable[[Trial, Agenda], list[Trial]]
    ) -> Trial | None:
        def work(connection: sql.Connection, agenda: Agenda) -> Trial | None:
            stored = self._rows(trial).get(trial.number)
            if stored is None or stored.worker != trial.worker:
                return None
            if stored.state != "RUNNING":
                return stored if stored.finished and stored.stop != "given up" else None
            rows = change(stored, agenda)
            self._store(connection, agenda, rows)
            return rows[0]

        return self._write(work)

    def _lose(
        self, connection: sql.Connection, agenda: Agenda, lost: list[Trial], why: str
    ) -> None:
        self._store(connection, agenda, [row for trial in lost for row in after_crash(trial, why)])

    def _store(self, connection: sql.Connection, agenda: Agenda, rows: list[Trial]) -> None:
        for row in rows:
            if row.number < 0:
                self._rows(row).add(connection, row)
            else:
                self._rows(row).update(connection, row)
        if ended := {(row.rerun is None, row.number): row for row in rows if row.finished}:
            trials = [ended.get((True, row.number), row) for row in agenda.trials]
            reruns = [ended.get((False, row.number), row) for row in agenda.reruns]
            self._announce(connection, replace(agenda, trials=trials, reruns=reruns))

    def _announce(self, connection: sql.Connection, agenda: Agenda) -> None:
        """Keep the study's `winner` attribute and its note in step with its trials."""
        winner = agenda.winner
        stored = get_attribute(connection, STUDY_USER, self.study_id, WINNER)
        if winner and winner.model_dump(mode="json") != stored:
            set_attribute(connection, STUDY_USER, self.study_id, WINNER, winner)
        elif agenda.trials:
            return
        import optuna_dashboard  # slow to import, and `status` has no use for it

        study = optuna.load_study(
            study_name=self.name, storage=self.database.optuna_storage(connection)
        )
        note = study_note(self.study, winner, optuna_dashboard.get_note(study))
        optuna_dashboard.save_note(study, note)

    def _rows(self, trial: Trial) -> Rows:
        return self._trials if trial.rerun is None else self._reruns

    def _write(self, work: Callable[[sql.Connection, Agenda], T]) -> T:
        return self.database.write(self.name, lambda c: work(c, self._refresh(c)))

    def _refresh(self, connection: sql.Connection) -> Agenda:
        stored = get_attribute(connection, STUDY_SYSTEM, self.study_id, CONTROL)
        if not stored or stored["uid"] != self.definition.uid:
            raise StudyError(
                f"Study {self.name!r} has been deleted: launch it again to start over."
            )
        self.control = control = Control.model_validate(stored)
        trials, reruns = self._trials.refresh(connection), self._reruns.refresh(connection)
        return Agenda(self.study, trials, reruns, control.target, control.closed)
