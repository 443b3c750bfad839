"""The next config of a search in stages: the best so far, with its stage's keys changed."""

from collections.abc import Sequence
from dataclasses import replace

from hpo.samplers.base import USUAL, SamplerBudget
from hpo.samplers.proposer import Proposer
from hpo.study.ranking import ranked
from hpo.study.space import Params
from hpo.study.stages import place_of
from hpo.study.trial import Trial


class StagedProposer(Proposer):
    def propose(
        self, trials: Sequence[Trial], config_id: int, seed: int, budget: SamplerBudget = USUAL
    ) -> Params:
        if config_id < len(self.starts):
            return self.starts[config_id]
        space, place = self.spec.space, place_of(self.spec, trials, config_id)
        stage, chosen = place.stage, place.stage.combination(place.index)
        bases = [t for t in trials if t.queued or t.config_id == 0] + place.earlier
        best = (t.params for t in ranked(self.spec, bases) if t.state == "COMPLETE")
        # A config that makes no use of the stage's keys is no base for it.
        for base in (*best, {}):
            params = self.prior.mode | base | chosen
            used = space.active(params)
            varied = [key for key in stage.vary if key in used]
            if chosen.keys() <= used.keys() and (varied or not stage.vary):
                break
        if not varied:
            return used
        kept = {key: value for key, value in used.items() if key not in varied}
        alike = [
            replace(trial, params={k: v for k, v in trial.params.items() if k in varied})
            for trial in trials
            if kept.items() <= trial.params.items()
        ]
        narrow = {"dimensions": {key: space.dimensions[key] for key in varied}, "conditions": {}}
        start = {key: params[key] for key in varied}
        changes = {"space": space.model_copy(update=narrow), "baseline": start}
        spec = self.spec.model_copy(update=changes)
        proposer = Proposer(spec, lambda each: self.is_feasible(space.active(params | each)))
        budget = SamplerBudget(max(stage.trials, place.index))
        return space.active(params | proposer.propose(alike, len(alike), seed, budget))
