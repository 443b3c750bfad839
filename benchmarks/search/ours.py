"""The product's own sampler, pruner and choice of winner, run on any learner with no database."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from hpo.search import ladder
from hpo.search.agenda import Agenda
from hpo.search.sampler import Sampler
from hpo.search.trial import Trial, derive_seed
from hpo.space import Params
from hpo.study import Study
from hpo.workers.learner import Learner

NO_CHECKPOINT = Path("/nonexistent")


@dataclass(frozen=True)
class Outcome:
    """What a search would have exported, had it been given this many trials."""

    trials: int
    cost: float
    """The virtual clock: MACs × images, the finalists' included."""
    winner: Params


def our_search(study: Study, learner: Learner, ends: Collection[int]) -> Iterator[Outcome]:
    """The outcome at each number of trials in `ends`. Each pays for its own finalists alone."""
    sampler, seed, trials = Sampler(study), study.search.seed, list[Trial]()
    for ordinal in range(max(ends)):
        params = sampler.propose(trials, ordinal, derive_seed(seed, "proposal", ordinal, 0))
        trial = Trial(ordinal=ordinal, params=params, seed=derive_seed(seed, "trial", ordinal))
        trials.append(_train(study, learner, trial.but(number=ordinal), trials))
        if len(trials) in ends:
            reruns: list[Trial] = []
            while rerun := Agenda(study, trials, reruns, len(trials)).new_rerun():
                reruns.append(_train(study, learner, rerun, trials))
            winner = Agenda(study, trials, reruns, len(trials)).winner
            cost = sum(each.cost for each in (*trials, *reruns))
            yield Outcome(len(trials), cost, winner.params if winner else study.default_params)


def _train(study: Study, learner: Learner, trial: Trial, others: list[Trial]) -> Trial:
    run = learner.start(study.trial_config(trial.params, trial.seed), NO_CHECKPOINT)
    for result in run.results(lambda: False):
        if not (trial := ladder.advance(study, trial, result, others)).open:
            break
    return trial
