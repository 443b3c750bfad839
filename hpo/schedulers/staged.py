"""A search in stages. Each waits for the results that it builds on."""

from hpo.schedulers.base import HasCheckpoint, Propose
from hpo.schedulers.halving import HalvingScheduler
from hpo.study.ranking import ranked
from hpo.study.stages import place_of
from hpo.study.state import StudyState
from hpo.study.trial import Trial


class StagedScheduler(HalvingScheduler):
    def _search_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint
    ) -> Trial | None:
        if any(trial.open for trial in place_of(self.spec, state.trials, state.begun).earlier):
            return None
        return super()._search_job(state, propose, has_checkpoint)

    def _falls_behind(self, state: StudyState, trial: Trial) -> bool:
        if not place_of(self.spec, state.trials, trial.config_id).stage.must_lead:
            return super()._falls_behind(state, trial)
        loss, rung = self.spec.metric.loss, len(trial.rungs) - 1
        best = next((t for t in ranked(self.spec, state.trials) if t.state == "COMPLETE"), None)
        if best is None or best.value is None:
            return False
        return loss(trial.rungs[rung]) >= loss((*best.rungs[rung:], best.value)[0])
