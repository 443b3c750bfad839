"""Asynchronous successive halving: at each rung a trial goes on, or is pruned for good."""

from hpo.schedulers.base import HasCheckpoint, Propose, Scheduler
from hpo.schedulers.budget import halving_steps
from hpo.schedulers.pruners import PRUNERS, rung_met
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial


class HalvingScheduler(Scheduler):
    def __init__(self, spec: StudySpec, worker: int = 0) -> None:
        super().__init__(spec, worker)
        self.pruner = PRUNERS[spec.search.pruner](spec.search)

    def _search_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint
    ) -> Trial | None:
        return propose() if state.begun < state.target else None

    def _search_steps_left(self, state: StudyState) -> float:
        return (state.target - len(state.finished)) * halving_steps(self.spec, self.pruner.share)

    def _falls_behind(self, state: StudyState, trial: Trial) -> bool:
        if not self.spec.decides_at(trial):
            return False
        loss = self.spec.metric.loss(trial.rungs[-1])
        return not self.pruner.should_continue(loss, rung_met(self.spec, state, trial))
