"""Storing what a run says. Reports that come thick and fast are stored together."""

import time
from dataclasses import replace

from hpo.runtime.coordinator import Coordinator
from hpo.study.trial import Annotation, Report, Stop, Trial

WRITING_SHARE = 0.05  # of the time, at most, goes on reports that decide nothing
FIRST_SECONDS, MOST_SECONDS = 0.1, 1.0  # for which a trial's first report, or any, is held back


class Recorder:
    def __init__(self, coordinator: Coordinator, trial: Trial, advisory: bool) -> None:
        self.coordinator, self.advisory = coordinator, advisory
        self.trial = trial
        """With the reports that are held back."""
        self.owned = True
        self._held: list[Report | Annotation] = []
        self._due = time.monotonic() + FIRST_SECONDS

    @property
    def running(self) -> bool:
        return self.owned and self.trial.state == "RUNNING"

    def add(self, event: Report | Annotation) -> None:
        """A report at a rung or at the end is stored at once, for the scheduler to decide on."""
        self._held.append(event)
        if isinstance(event, Report):
            before, state = self.trial, self.coordinator.state
            after = self.coordinator.scheduler.on_report(state, before, event)
            asked_before = after.state == "PRUNED" and before.stop == "pruned" and not event.stop
            if after.rungs != before.rungs or not (after.state == "RUNNING" or asked_before):
                self.flush()
            else:
                self.trial = replace(after, state="RUNNING")
                self.flush_if_due()

    def stop(self, stop: Stop) -> None:
        """Pause or prune the trial, whose reports must have been stored."""
        stored = self.coordinator.stop(self.trial, stop, self.advisory)
        self.trial, self.owned = stored or self.trial, stored is not None

    def flush_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if not (self._held and self.running):
            return
        began, events, self._held = time.monotonic(), self._held, []
        stored = self.coordinator.report(self.trial, events, self.advisory)
        self.trial, self.owned = stored or self.trial, stored is not None
        self._due = (now := time.monotonic()) + min((now - began) / WRITING_SHARE, MOST_SECONDS)
