"""Telling a trial that has hung from one that is only slow."""

from contextlib import suppress

import psutil

from hpo.runtime.worker.clock import awake_seconds
from hpo.study.state import StudyState
from hpo.study.trial import Cause, Trial

SLOWEST_STEPS = 10  # a trial may be quiet for this many of the study's slowest steps
MORE_PATIENCE = 4  # after each hang, in case the trial was only slow
PREPARING = 12  # times as long, for a learner that may be reading a large data set
IDLE = 0.01  # of a core


def hang_seconds(
    state: StudyState, trial: Trial, least: float, runs_user_code: bool, preparing: bool
) -> float | None:
    """For how long `trial` may show no sign of work, or None if there is no telling.

    A user's code may be waiting for a job elsewhere, so it is judged only by its time limit or by
    the study's other steps.
    """
    if runs_user_code and state.trial_timeout:
        return state.trial_timeout + least
    paces = [t.seconds / t.steps_taken for t in state.rows if t.steps_taken and t.value is not None]
    if runs_user_code and not paces:
        return None
    if preparing and not runs_user_code:
        least *= PREPARING
    lost = (t for t in state.rows if t.state == "LOST" and t.label == trial.label)
    hangs = sum(t.cause is Cause.HANG for t in lost)
    return float(max(least, SLOWEST_STEPS * max(paces, default=0)) * MORE_PATIENCE**hangs)


class Watchdog:
    """The trial's thread notes each sign of work, and another asks how long ago the last was."""

    def __init__(self, runs_user_code: bool) -> None:
        """A user's code is in child processes, and their use of a CPU is such a sign."""
        self.runs_user_code = runs_user_code
        self._last = self._asked = awake_seconds()
        self._cpu = 0.0

    def note_work(self) -> None:
        self._last = awake_seconds()

    def quiet_seconds(self) -> float:
        now = awake_seconds()
        if self.runs_user_code:
            cpu = _descendants_cpu_seconds()
            if abs(cpu - self._cpu) > IDLE * (now - self._asked):
                self._last = now
            self._cpu, self._asked = cpu, now
        return now - self._last


def _descendants_cpu_seconds() -> float:
    total = sum((process := psutil.Process()).cpu_times()[2:4])  # of those that have ended
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return float(total)
