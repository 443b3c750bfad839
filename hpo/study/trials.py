"""A study's rows with their totals, which are carried along so that no decision scans them all."""

import bisect
from collections.abc import Iterable

from hpo.study.trial import VOID, Trial


class Trials(list[Trial]):
    """In the order of their numbers. It is never changed in place."""

    def __init__(self, rows: Iterable[Trial] = ()) -> None:
        super().__init__(rows)
        self.begun = self.finished = self.failed = self.void = self.spent = 0
        self.open: list[Trial] = []
        self.extremes: list[Trial] = []
        """The feasible, complete trials with the lowest value and with the highest."""
        for trial in self:
            self._count(trial)

    def place(self, number: int) -> slice:
        """Where the row of that number is, or would go."""
        index = bisect.bisect_left(self, number, key=lambda each: each.number)
        return slice(index, index + (index < len(self) and self[index].number == number))

    def get(self, number: int) -> Trial | None:
        return next(iter(self[self.place(number)]), None)

    def with_rows(self, changed: Iterable[Trial]) -> "Trials":
        """A copy with each of `changed` in place of the row of its number, or as a new row."""
        new, recount = Trials(), False
        new.extend(self)
        vars(new).update(vars(self), open=list(self.open))
        for trial in changed:
            for old in new[place := new.place(trial.number)]:
                recount |= not old.open or trial.config_id != old.config_id
                new.spent -= old.steps_taken
                new.open = [each for each in new.open if each is not old]
            new[place] = [trial]
            new._count(trial)
        return Trials(new) if recount else new

    def _count(self, trial: Trial) -> None:
        self.begun = max(self.begun, trial.config_id + 1)
        self.finished += trial.finished
        self.failed += trial.failed
        self.void += trial.config_id == VOID
        self.spent += 0 if trial.state == "LOST" else trial.steps_taken
        if trial.open:
            bisect.insort(self.open, trial, key=lambda each: each.number)
        elif trial.state == "COMPLETE" and trial.feasible:
            rivals = sorted([*self.extremes, trial], key=lambda each: each.config_id)
            self.extremes = [end(rivals, key=lambda each: each.value or 0.0) for end in (min, max)]
