"""The product's own sampler and scheduler, run on any learner with no database."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hpo.learners.base import Job, Learner
from hpo.samplers.proposer import Proposer
from hpo.schedulers.choice import scheduler_for
from hpo.study.space import Params
from hpo.study.state import StudyState
from hpo.study.trial import Report, Trial, derive_seed


@dataclass(frozen=True)
class Outcome:
    """What a search would have exported, had it been given this many trials."""

    trials: int
    cost: float
    """The virtual clock: MACs × images, the finalists' included."""
    winner: Params


def reports(learner: Learner, params: Params, seed: int) -> Iterator[Report]:
    run = learner.start(Job(params, seed, Path("/nonexistent")))
    return (each for each in run.reports(lambda: False) if isinstance(each, Report))


def our_search(learner: Learner, ends: Collection[int]) -> Iterator[Outcome]:
    """The outcome at each number of trials in `ends`. Each pays for its own finalists alone."""
    spec, trials = learner.spec, list[Trial]()
    proposer, scheduler = Proposer(spec, learner.is_feasible), scheduler_for(spec)

    def propose() -> Trial:
        n, seed = len(trials), spec.search.seed
        params = proposer.propose(trials, n, derive_seed(seed, "proposal", n, 0))
        return Trial(number=n, config_id=n, params=params, seed=derive_seed(seed, "trial", n))

    for end in sorted(ends):
        state = StudyState(trials, [], end)
        while job := scheduler.next_job(state, propose):
            for report in reports(learner, job.params, job.seed):
                if not (job := scheduler.on_report(state, job, report)).open:
                    break
            trials += [job] if job.rerun is None else []
            state = replace(state, reruns=[*state.reruns, *([] if job.rerun is None else [job])])
        winner = scheduler.winner(state)
        cost = sum(each.cost for each in state.rows)
        yield Outcome(end, cost, winner.params if winner else spec.baseline or {})
