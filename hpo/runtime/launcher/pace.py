"""How long a step takes, from which the time that is left is turned into steps."""

import time

from hpo.study.state import StudyState

SETTLED_SECONDS = 2.0


class Pacer:
    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        """The time, and the steps taken, when this launch first saw one taken."""
        self._before: int | None = None

    def seconds_per_step(self, state: StudyState, workers: int) -> float | None:
        """One worker's pace. Once the study has run a while, the time between trials counts."""
        rows = [trial for trial in state.rows if trial.state != "LOST" and trial.steps_taken]
        steps, now = sum(trial.steps_taken for trial in rows), time.monotonic()
        if self._before is None:
            self._before = steps
        if self._first is None and steps > self._before:
            self._first = now, steps
        if self._first and now - self._first[0] > SETTLED_SECONDS and steps - self._first[1] > 20:
            return workers * (now - self._first[0]) / (steps - self._first[1])
        return sum(trial.seconds for trial in rows) / steps if rows else None
