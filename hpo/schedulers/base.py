"""What a scheduler must do. Every method is a pure function of the study's state."""

from collections.abc import Callable
from typing import Protocol

from hpo.study.state import StudyState
from hpo.study.trial import Report, Trial
from hpo.study.winner import Winner


class Scheduler(Protocol):
    def next_job(self, state: StudyState, propose: Callable[[], Trial]) -> Trial | None:
        """What a free worker should run, if anything. `propose` gives a trial of a new config."""

    def on_report(self, state: StudyState, trial: Trial, report: Report) -> Trial:
        """`trial` after the report: still running, pruned, complete or failed."""

    def winner(self, state: StudyState) -> Winner | None:
        """Choose the winner afresh. `state.winner` is what this last gave."""

    def is_done(self, state: StudyState) -> bool: ...

    def contenders(self, state: StudyState) -> set[int]:
        """The finished configs that may yet win, whose checkpoints must be kept."""

    def steps_left(self, state: StudyState) -> tuple[float, float]:
        """The steps that the search, and then the finalists, are expected still to take."""
