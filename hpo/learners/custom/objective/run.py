"""One attempt at a trial of an objective, as its worker follows it."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Protocol

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from hpo.errors import InputError
from hpo.learners.base import Job, TrialError
from hpo.learners.custom import checkpoints
from hpo.learners.custom.objective.host import Call, Host
from hpo.learners.custom.objective.runner import Ending
from hpo.learners.custom.objective.suggestions import Suggestions
from hpo.learners.custom.objective.trial import Start
from hpo.learners.custom.resuming import ResumingRun
from hpo.storage.formats import TRIAL
from hpo.study.earlier import check_keys
from hpo.study.space import Choice
from hpo.study.spec import StudySpec
from hpo.study.trial import CONSTRAINT, Annotation, Report

PAUSE_SECONDS = 2.0  # how long a trial that can be saved is given to reach its next report


class Hosts(Protocol):
    """What a run needs of its learner."""

    spec: StudySpec

    def next_call(self, job: Job) -> tuple[Host, Call]: ...
    def ended(self, ending: Ending) -> None: ...
    def cleanup(self) -> None: ...


class ObjectiveRun(ResumingRun):
    def __init__(self, hosts: Hosts, job: Job) -> None:
        super().__init__(job)
        assert job.row
        self.hosts, self.row, self.can_resume = hosts, job.row, job.checkpoint.exists()
        self.host, self._next = hosts.next_call(job)
        self._saveable: tuple[Call, int] | None = None
        """A call that awaits its answer and could save first, with its step."""
        self._waiting: Call | None = None
        self._held = deque[Annotation]()
        self._pause: Callable[[], bool] = lambda: False
        self._attempts, self._asked = 0, dict[str, BaseDistribution]()

    @property
    def can_save(self) -> bool:
        return self._saveable is not None

    def save(self) -> None:
        saveable, self._saveable = self._saveable, None
        if saveable is None or saveable[1] <= (-1 if (s := self._saved_step()) is None else s):
            return
        with checkpoints.saving(self.job.checkpoint, saveable[1]) as folder:
            saveable[0].answer(folder)
            # A pause waits for a checkpoint to be written, but asking enforces the time limit.
            while call := self.host.receive(lambda: self._pause() and False):
                kind, detail, *_ = call.message
                if kind == "saved":
                    self._waiting = call
                    if detail:
                        raise detail
                    return
                self._held += [detail] if kind == "note" else []
                call.answer()

    def answer(self) -> None:
        """Let the objective go on from the call that it waits in."""
        if self._waiting:
            self._waiting.answer(self.row.stop())
        self._waiting = self._saveable = None

    def abandon(self) -> None:
        self.answer()
        self.hosts.cleanup()

    def _saved_step(self) -> int | None:
        folder, step = checkpoints.latest(self.job.checkpoint)
        return step if folder else None

    def _attempt(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        self._pause, paused, last = pause, None, 0

        def give_up() -> bool:
            nonlocal paused
            paused = paused or (time.monotonic() if pause() else None)
            grace = PAUSE_SECONDS if self.can_resume else 0
            return paused is not None and time.monotonic() - paused >= grace

        if self._attempts:
            self.host, self._next = self.hosts.next_call(self.job)
        self._next.answer(self._start())
        self._attempts += 1
        while call := self.host.receive(give_up):
            self._waiting = call
            match call.message:
                case ("note", annotation):
                    self._held.append(annotation)
                    self._asked |= {key: each for key, (_, each) in annotation.params.items()}
                case ("report", report, has_save):
                    self._check(1 + len(report.others) if report.others else None, "reported")
                    last = step = report.step
                    self.can_resume |= has_save
                    # From the last step there would be nothing to go on to.
                    if has_save and step != (self.hosts.spec.steps or self.row.inferred.steps):
                        self._saveable = call, step
                    yield report
                    if pause():
                        return  # with the objective still waiting, so that it can be saved
                case ("ended", ending):
                    self._saveable = (call, last) if ending.can_save else None
                    yield self._end(ending)
                    return
            while self._held:
                yield self._held.popleft()
            self.answer()

    def _start(self) -> Start:
        job, row, spec, inferred = self.job, self.row, self.hosts.spec, self.row.inferred
        folder, step = checkpoints.latest(job.checkpoint)
        stored = None if row.is_blank else row.call("get_trial", row.trial_id)
        curve = stored.intermediate_values if stored and folder else {}
        frozen = FrozenTrial(
            number=job.number if row.is_trial else -1,
            state=TrialState.RUNNING,
            value=None,
            datetime_start=stored.datetime_start if stored else datetime.now(),
            datetime_complete=None,
            params={},
            distributions={},
            user_attrs=stored.user_attrs if stored else {},
            system_attrs=stored.system_attrs if stored else {},
            intermediate_values={at: value for at, value in curve.items() if at <= step},
            trial_id=row.trial_id,
        )
        for key in (TRIAL, *(CONSTRAINT + each for each in frozen.constraints)):
            frozen.system_attrs.pop(key, None)
        suggestions = Suggestions(
            space=spec.space,
            insisted=spec.space.fixed | ((spec.baseline or {}) if job.config_id == 0 else {}),
            proposal=job.params,
            seed=job.seed,
            ranges={k: (inferred.unchanged.get(k), each) for k, each in inferred.ranges.items()},
            choices={k: d.choices for k, d in inferred.dimensions.items() if isinstance(d, Choice)},
        )
        return Start(row.study, frozen, job.number, row.params, suggestions, folder, step)

    def _end(self, ending: Ending) -> Report:
        self.hosts.ended(ending)
        if ending.stops_study:
            self.row.stop_study()
        if ending.refused:
            raise InputError(ending.detail)
        if ending.detail:
            raise TrialError("error", ending.detail, ending.traceback)
        if ending.state == TrialState.PRUNED:
            return Report(None, None, stop="pruned")
        self._check(len(ending.values), "returned")
        return Report(None, ending.values[0], stop="budget", others=ending.values[1:])

    def _check(self, count: int | None, verb: str) -> None:
        """Refuse what only the objective's run can show to be wrong, before its value counts."""
        spec, asked = self.hosts.spec, self._asked
        if count is not None:
            spec.check_count(count, f"The objective {verb}")
        # Another choice may lead to other keys.
        branches = any(isinstance(each, CategoricalDistribution) for each in asked.values())
        if spec.earlier and asked and not (branches or self.job.config_id):
            check_keys(spec.earlier, asked.keys())
