"""One worker's decisions: a scheduler and a sampler together. The benchmark runs this too."""

from collections.abc import Sequence
from dataclasses import replace

from hpo.errors import InputError
from hpo.samplers.proposer import Feasible, Proposer, is_repeat
from hpo.samplers.staged import StagedProposer
from hpo.schedulers.base import HasCheckpoint
from hpo.schedulers.budget import Budget
from hpo.schedulers.choice import scheduler_for
from hpo.study.space import Params
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.steering import completed, queued_params
from hpo.study.trial import Stop, Trial, derive_seed

COMPLETIONS = 20  # tries at filling in a queued config so that it is feasible


class Planner:
    def __init__(
        self,
        spec: StudySpec,
        is_feasible: Feasible,
        has_checkpoint: HasCheckpoint,
        starts: Sequence[Params] = (),
        worker: int = 0,
    ) -> None:
        """Workers that ask at the same moment get different configs, by their number `worker`."""
        self.spec, self.has_checkpoint, self.worker = spec, has_checkpoint, worker
        self.scheduler = scheduler_for(spec, worker)
        kind = StagedProposer if spec.space.stages else Proposer
        self.proposer = kind(spec, is_feasible, starts, lambda: self.scheduler.fitted)

    def next_job(self, state: StudyState) -> Trial | None:
        return self.scheduler.next_job(state, lambda: self._propose(state), self.has_checkpoint)

    def review(self, state: StudyState, trial: Trial, can_resume: bool) -> Stop | None:
        return self.scheduler.review(state, trial, can_resume, self.has_checkpoint)

    def revalidate(self, job: Trial, seen: StudyState, now: StudyState) -> Trial | None:
        """`job`, chosen outside the lock from `seen`, as it fits `now`; None if it does not."""
        if job.rerun is not None:
            rerun = self.scheduler.finalists.next_job(now)
            return rerun if rerun and rerun.label == job.label else None
        if now.closed:
            return None
        if job.config_id < seen.begun:
            before, row = (next(t for t in s.trials if t.number == job.number) for s in (seen, now))
            return job if row == before and not (row.paused and now.budget_spent) else None
        if job.queued:
            wanted = any(each.number == job.number for each in now.queue)
        else:
            wanted = now.begun < now.target or bool(now.queue and now.begun == seen.begun)
            if now.begun != seen.begun:
                opening = seen.begun < len(self.proposer.starts) or bool(self.spec.space.stages)
                wanted &= not opening and not is_repeat(job.params, now.trials[len(seen.trials) :])
        if not wanted or now.budget_spent:
            return None
        return replace(job, config_id=now.begun, seed=self._seed(now.begun))

    def _propose(self, state: StudyState) -> Trial:
        trial = Trial(config_id=state.begun, params={}, seed=self._seed(state.begun))
        if not state.queue or state.begun < len(self.proposer.starts):
            return replace(trial, params=self._params(state, 0))
        trial = replace(trial, number=state.queue[0].number, queued=True)
        try:
            return replace(trial, params=self._completed(state, state.queue[0].params))
        except InputError as error:
            return replace(trial, state="FAILED", stop="refused", detail=str(error))

    def _params(self, state: StudyState, attempt: int) -> Params:
        seed = derive_seed(self.spec.search.seed, "proposal", state.begun, self.worker) + attempt
        budget = Budget.of(self.spec, state).sampler
        return self.proposer.propose(state.trials, state.begun, seed, budget)

    def _completed(self, state: StudyState, given: Params) -> Params:
        """A queued config, with the sampler's values for the keys that it leaves out."""
        # An objective may yet ask for a key that no trial has met.
        space, attempt = self.spec.space, 0
        unmet = {k: v for k, v in given.items() if space.open and k not in space.dimensions}
        wanted = unmet | queued_params(self.spec, {k: given[k] for k in given if k not in unmet})
        while True:
            rest = self.proposer.prior.mode | self._params(state, attempt)
            try:
                return completed(self.spec, wanted, rest, self.proposer.is_feasible)
            except InputError:
                if (attempt := attempt + 1) == COMPLETIONS:
                    raise

    def _seed(self, config_id: int) -> int:
        return derive_seed(self.spec.search.seed, "trial", config_id)
