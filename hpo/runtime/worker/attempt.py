"""One worker's attempt at one trial: running it, saving it, and storing how it ended."""

import re
import shutil
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hpo.errors import InputError, StudyError
from hpo.files.atomic import DRAFT
from hpo.files.disk import is_full
from hpo.learners.base import Job, Learner, LostError, Row, Run, TrialError
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.machine.placement import free_resources
from hpo.runtime.notices import CORES, UNSAVED, VARIED
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.clock import awake_seconds
from hpo.runtime.worker.config import WorkerSlot
from hpo.runtime.worker.recorder import Recorder
from hpo.runtime.worker.watchdog import Watchdog
from hpo.study.state import StudyState
from hpo.study.trial import Cause, Report, Stop, Trial

CHECKPOINT_SHARE = 0.05  # of the time, at most, goes on writing checkpoints
FAULT_SECONDS = 10.0  # for a machine's fault to pass, such as a neighbour that holds its memory
SIGNAL_SECONDS = 0.2  # by which a signal to a whole job may reach a trial before its worker
DEVICE_FAULT = re.compile(r"CUDA (driver )?error(?!: out of memory)|cuDNN error|CU[A-Z]+_STATUS_")


Review = Callable[[StudyState, Trial, bool], Stop | None]
"""What becomes of a trial at a rung, given whether it could be resumed."""


class Attempt:
    def __init__(
        self,
        trial: Trial,
        learner: Learner,
        coordinator: Coordinator,
        folder: RunFolder,
        leave: threading.Event,
        review: Review,
        slot: WorkerSlot,
        proven: bool,
    ) -> None:
        """`proven` is whether a trial has had a value in this worker."""
        self.slot, self.proven, self.spoilt = slot, proven, False
        """Whether the worker's process is of no more use."""
        self._failed_here = f"it failed on {slot.resources.device}: "
        self.watchdog, self.preparing = Watchdog(learner.spec.runs_user_code), True
        self.review = review
        self.trial, self.learner, self.coordinator, self.leave = trial, learner, coordinator, leave
        self.checkpoint, self.log = folder.checkpoint(trial), partial(folder.log, trial)
        # A resumed run reports its past again, which is no reason to save.
        self._known_step = trial.step - (not self.checkpoint.exists())
        self.recorder = Recorder(coordinator, trial, learner.stops_itself)
        self._facts = {key: value for key, value in trial.environment.items() if key == VARIED}
        """What the attempt adds to the run's `environment`."""

    def run(self, unwanted: Callable[[], bool]) -> None:
        """Run the trial until it ends or pauses, or save and release it once `unwanted()`."""
        trial, resources = self.trial, self.slot.resources
        given = free_resources(resources)
        if given.threads != trial.environment.get("threads", given.threads):
            self._facts[VARIED] = 1
        if given != resources:
            self._facts[CORES] = "busy"
        # Drafts of killed workers take room, and one of a sleeping worker must never be finished.
        for draft in self.checkpoint.parent.glob(f"{DRAFT}*/{self.checkpoint.name}"):
            shutil.rmtree(draft.parent, ignore_errors=True)
        job = Job(
            params=trial.proposal | trial.params,
            seed=trial.seed,
            checkpoint=self.checkpoint,
            resources=given,
            log=self._log_output,
            number=trial.number,
            config_id=trial.config_id,
            worker=self.slot.index,
            row=self._row(),
        )
        try:
            self._follow(self.learner.start(job), unwanted)
        except (InputError, StudyError):
            raise
        except Exception as error:
            self._ended_by(error)
        finally:
            self.learner.cleanup()

    def _row(self) -> Row:
        trial, storage = self.trial, self.coordinator.storage

        def call(method: str, /, *arguments: Any, **keywords: Any) -> Any:
            if method != "_get_trials":  # which leaves the running trial to its own process
                self.recorder.flush()
            return storage.call_optuna(method, *arguments, **keywords)

        return Row(
            study=storage.name,
            trial_id=storage.optuna_id(trial),
            is_trial=trial.rerun is None,
            is_blank=not (trial.queued or trial.params or trial.environment or trial.attempt > 1),
            params=trial.params,
            inferred=storage.inferred,
            call=call,
            stop=lambda: self.recorder.trial.stop,
            stop_study=self.coordinator.begin_no_more,
        )

    def _follow(self, run: Run, unwanted: Callable[[], bool]) -> None:
        recorder, limit = self.recorder, self.coordinator.state.trial_timeout
        self.watchdog.note_work()
        self.preparing = False
        began = since = next_save = awake_seconds()
        if self.learner.spec.search.pruner == "pause" and self.trial.attempt == 1:
            # Or a trial that is often paused would have no limit.
            began -= self.trial.seconds * self.checkpoint.exists()

        def pause() -> bool:
            if not self.learner.spec.runs_user_code:  # which asks as it waits, not between steps
                self.watchdog.note_work()
            if limit and awake_seconds() - began > limit:
                raise TrialError("timed out", f"it ran for over its time limit of {limit:g} s")
            recorder.flush_if_due()
            return unwanted() or not recorder.running

        for event in run.reports(pause):
            self.watchdog.note_work()
            seconds = recorder.trial.seconds + awake_seconds() - since
            environment = run.environment | self._facts
            recorder.trial = replace(recorder.trial, seconds=seconds, environment=environment)
            if isinstance(event, Report):
                self._log_report(event)
                if event.stop in ("budget", "patience") and self._may_win(event):
                    self._save(run)
            rungs = recorder.trial.rungs
            recorder.add(event)
            if recorder.running and recorder.trial.rungs != rungs and not recorder.trial.stop:
                self._decide(run)
            if not recorder.running:
                break
            is_news = isinstance(event, Report) and (event.step or 0) > self._known_step
            if is_news and (now := awake_seconds()) >= next_save:
                self._save(run)
                next_save = now + (awake_seconds() - now) / CHECKPOINT_SHARE
            since = awake_seconds()
        self._save(run)
        recorder.flush()
        if recorder.running:
            self.log("released")
            self.coordinator.release(str(self.trial.worker), leaving=False)
        else:
            self.log(recorder.trial.state.lower() if recorder.owned else "no longer ours")

    def _may_win(self, end: Report) -> bool:
        spec, winner = self.learner.spec, self.coordinator.state.winner
        if (
            self.learner.saves_models
            or spec.search.finalists
            or spec.others
            or not winner
            or winner.step is not None
        ):
            return True
        return spec.metric.loss(end.value or 0.0) <= spec.metric.loss(winner.value.mean)

    def _decide(self, run: Run) -> None:
        """Pause or prune the trial if the review says so. A pause is saved before it is stored."""
        if self.learner.has_pruner:
            return
        if stop := self.review(self.coordinator.state, self.recorder.trial, run.can_resume):
            if stop == "paused":
                self._save(run)
            if not self.learner.stops_itself:
                self.learner.cleanup()  # a command must have ended before another worker resumes it
            self.recorder.stop(stop)

    def _ended_by(self, error: Exception) -> None:
        expected = isinstance(error, TrialError | LostError)
        self.log(f"ended: {error}" if expected else traceback.format_exc())
        self.recorder.flush()
        raised = isinstance(error, TrialError) and self.learner.stops_itself and error.traceback
        if self.learner.spec.runs_user_code and self.leave.wait(0 if raised else SIGNAL_SECONDS):
            return  # one signal went to us both, and the worker releases the trial as it leaves
        by_own_code = isinstance(error, TrialError) and error.stop == "error"
        if (by_own_code or not expected) and is_full(self.checkpoint):
            raise StudyError(
                f"Trial {self.trial.number} failed while the disk of {self.checkpoint.parent} is "
                "full, so it was handed back: make room, and run the same command again."
            ) from None
        if (by_own_code or not expected) and self._blames_device(error):
            detail = f"{self._failed_here}{error}".splitlines()[0][:300]
            self.coordinator.retry(self.trial, detail, Cause.DEVICE)
        elif isinstance(error, TrialError):
            self.coordinator.fail(self.trial, error.stop, str(error), error.traceback)
            self.log(error.traceback or "failed")
        else:
            cause = str(error) if expected else f"it raised {type(error).__name__}: {error}"
            self.coordinator.retry(self.trial, cause.splitlines()[0][:300])
            if isinstance(error, LostError) and not self.learner.spec.runs_user_code:
                self.leave.wait(FAULT_SECONDS * self.trial.attempt)

    def _blames_device(self, error: Exception) -> bool:
        """Whether the trial is owed a try elsewhere. Either way, a CUDA fault ends the process."""
        faulted = DEVICE_FAULT.search(str(error)) is not None
        rows = (t for t in self.coordinator.state.rows if t.label == self.trial.label)
        judged = any(
            t.cause is Cause.DEVICE and not t.detail.startswith(self._failed_here) for t in rows
        )
        unproven = not (self.proven or self.recorder.trial.step > self.trial.step)
        blames = self.slot.has_spare and (faulted or unproven) and not judged
        self.spoilt = blames or (faulted and not self.learner.spec.runs_user_code)
        return blames

    def _log_output(self, text: str) -> None:
        self.watchdog.note_work()
        self.log(text)

    def _log_report(self, report: Report) -> None:
        spec = self.learner.spec
        if report.step is not None and report.value is not None:
            values = zip(spec.metrics, (report.value, *report.others), strict=False)
            text = ", ".join(f"{metric.name} {metric.show(value)}" for metric, value in values)
            self.log(f"{spec.metric.step} {report.step}: {text}")

    def _save(self, run: Run) -> None:
        """Write the checkpoint, unless this worker was given up: its successor shares the file."""
        if not (self.recorder.running and run.can_save):
            return
        self.recorder.flush()
        if self.coordinator.refresh().running(self.trial.worker):
            try:
                run.save()
                self._facts.pop(UNSAVED, None)
            except OSError as error:  # a full disk costs only the ability to resume
                self.log(f"no checkpoint: {error.strerror}")
                self._facts[UNSAVED] = error.strerror or str(error)
            environment = run.environment | self._facts
            self.recorder.trial = replace(self.recorder.trial, environment=environment)
