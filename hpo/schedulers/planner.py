"""One worker's decisions: a scheduler and a sampler together. The benchmark runs this too."""

from collections.abc import Sequence
from dataclasses import replace

from hpo.errors import InputError
from hpo.samplers.base import Known
from hpo.samplers.proposer import Feasible, Proposer, is_repeat
from hpo.samplers.staged import StagedProposer
from hpo.samplers.threads import one_thread
from hpo.schedulers.base import HasCheckpoint
from hpo.schedulers.budget import Budget
from hpo.schedulers.choice import scheduler_for
from hpo.study.space import Params
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.steering import completed, queued_params
from hpo.study.trial import Queued, Stop, Trial, derive_seed

COMPLETIONS = 20  # tries at filling in a queued config so that it is feasible


class Planner:
    def __init__(
        self,
        spec: StudySpec,
        is_feasible: Feasible,
        has_checkpoint: HasCheckpoint,
        starts: Sequence[Params] = (),
        worker: int = 0,
        samples: bool = True,
        known: Known | None = None,
    ) -> None:
        """Workers that ask at the same moment get different configs, by their number `worker`.

        Unless it `samples`, the learner has a sampler of its own.
        """
        self.spec, self.has_checkpoint, self.worker = spec, has_checkpoint, worker
        self.scheduler = scheduler_for(spec, worker, known)
        kind = StagedProposer if spec.space.stages else Proposer
        self.proposer = kind(spec, is_feasible, starts, lambda: self.scheduler.fitted)
        self.samples = samples

    @one_thread()
    def next_job(self, state: StudyState) -> Trial | None:
        return self.scheduler.next_job(state, lambda: self._propose(state), self.has_checkpoint)

    @one_thread()
    def prunable(self, state: StudyState) -> list[Trial]:
        return self.scheduler.prunable(state)

    @one_thread()
    def params(self, state: StudyState, seed: int) -> Params:
        """The sampler's next config."""
        budget = Budget.of(self.spec, state).sampler
        return self.proposer.propose(state.trials, state.begun, seed, budget)

    @one_thread()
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
            before, row = (s.trials.get(job.number) for s in (seen, now))
            return job if row and row == before and not (row.paused and now.budget_spent) else None
        if job.queued:
            wanted = any(each.number == job.number for each in now.queue)
        else:
            wanted = not now.queue or now.begun < len(self.proposer.starts)
            if now.begun != seen.begun:
                opening = seen.begun < len(self.proposer.starts) or bool(self.spec.space.stages)
                wanted &= not opening and not is_repeat(job.params, now.trials[len(seen.trials) :])
        if not wanted or now.budget_spent or now.begun >= now.target:
            return None
        return replace(job, config_id=now.begun, seed=self._seed(now))

    def _propose(self, state: StudyState) -> Trial:
        trial = Trial(config_id=state.begun, params={}, seed=self._seed(state))
        if not state.queue or state.begun < len(self.proposer.starts):
            return replace(trial, params=self._params(state, 0))
        trial = replace(trial, number=state.queue[0].number, queued=True)
        try:
            return replace(trial, params=self._completed(state, state.queue[0]))
        except InputError as error:
            return replace(trial, state="FAILED", stop="refused", detail=str(error))

    def _params(self, state: StudyState, attempt: int) -> Params:
        if not self.samples and state.begun >= len(self.proposer.starts):
            return {}
        return self.params(state, self._seed(state, "proposal", self.worker) + attempt)

    def _completed(self, state: StudyState, queued: Queued) -> Params:
        """A queued config, with the sampler's values for the keys that it leaves out."""
        if self.spec.space.open:  # only the objective knows what fits
            return self._params(state, 0) | queued.preferred | queued.params
        wanted, attempt = queued_params(self.spec, queued.params), 0
        while True:
            rest = self.proposer.prior.mode | self._params(state, attempt)
            try:
                return completed(self.spec, wanted, rest, self.proposer.is_feasible)
            except InputError:
                if (attempt := attempt + 1) == COMPLETIONS:
                    raise

    def _seed(self, state: StudyState, use: str = "trial", *parts: int) -> int:
        """For the next config. A study that has begun again does not draw what it drew before."""
        again = [state.trials.void] if state.trials.void else []
        return derive_seed(self.spec.search.seed, use, state.begun, *parts, *again)
