"""Telling a faulty device from a faulty config: the trial is tried on another device."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from hpo.study.state import StudyState
from hpo.study.trial import Trial

LOG = logging.getLogger("hpo")
STRIKES = 2  # a new process mends many faults, so a device gets a second chance


class Devices:
    """A device on which a trial was lost rests until another has shown whose fault that was."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names, self.strikes = list(dict.fromkeys(names)), Counter[str]()
        self.resting: dict[str, Trial] = {}

    @property
    def usable(self) -> list[str]:
        return [n for n in self.names if n not in self.resting and self.strikes[n] < STRIKES]

    def lost(self, name: str, rows: Sequence[Trial]) -> None:
        """A worker on that device has died, and had these trials."""
        if name not in self.usable:
            return
        if any(trial.value is not None and trial.state != "LOST" for trial in rows):
            self.strikes[name] = 0  # or a few pre-emptions would retire a sound device
        for trial in (each for each in rows if each.state == "LOST"):
            self.resting[name] = trial
        if not self.usable:  # then the fault is more likely the code's, which one must now judge
            del self.resting[min(reversed(self.resting), key=self.strikes.__getitem__)]

    def update(self, state: StudyState) -> None:
        for name, lost in list(self.resting.items()):
            retry = next(t for t in reversed(state.rows) if t.label == lost.label)
            if retry.failed:
                del self.resting[name]
            elif retry.finished or retry.step > lost.step:
                del self.resting[name]
                self.strikes[name] += 1
                if self.strikes[name] == STRIKES:
                    LOG.warning(f"{name} is retired, as trials fail only there: {lost.detail}")
