"""Asynchronous successive halving: at each rung a trial goes on, or is pruned for good."""

from hpo.schedulers.base import HasCheckpoint, Propose, Scheduler
from hpo.schedulers.budget import halving_steps
from hpo.schedulers.standings import passes_rung
from hpo.study.state import StudyState
from hpo.study.trial import Trial


class HalvingScheduler(Scheduler):
    @property
    def share(self) -> float:
        """The share of trials that goes on from a rung."""
        return {"median": 0.5, "none": 1.0}.get(self.spec.search.pruner, self.spec.search.keep)

    def _search_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint
    ) -> Trial | None:
        return propose() if state.begun < state.target else None

    def _search_steps_left(self, state: StudyState) -> float:
        return (state.target - state.trials.finished) * halving_steps(self.spec, self.share)

    def _falls_behind(self, state: StudyState, trial: Trial) -> bool:
        return self.spec.decides_at(trial) and not passes_rung(self.spec, state, trial, self.share)
