"""A study's limits, whether in trials, steps or time, as steps that are left."""

import itertools
import math
from dataclasses import dataclass

from hpo.samplers.base import SamplerBudget
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState

EXTRA_TRAININGS = 2  # what halving spends on its first trials, which have nobody to fall behind
RESERVE_TRAININGS, RESERVE_SHARE = 1.7, 0.4
# A front is made of many trials, which must all be finished.
FRONT_TRAININGS, FRONT_SHARE = 6, 0.5
USUAL_TRIALS = 200  # a time limit is planned as this many, until the pace is known


def halving_steps(spec: StudySpec, keep: float) -> float:
    """A trial's mean length, if that share goes on from each rung."""
    stages = itertools.pairwise([0, *spec.pruning_rungs, spec.steps or 1])
    return sum(max(end - start, 0) * keep**index for index, (start, end) in enumerate(stages))


@dataclass(frozen=True)
class Budget:
    trials: int
    total: float
    left: float
    reserve: float
    """The end of it, which goes on finishing the best trials."""
    first: int
    """What a first look at a config takes."""
    sampler: SamplerBudget
    by_trials: bool
    """The number of trials is the limit, and `total` is what halving would spend on them."""

    @classmethod
    def of(cls, spec: StudySpec, state: StudyState) -> "Budget":
        last, each = spec.steps or 1, halving_steps(spec, spec.search.keep)
        allowed, trials = math.inf, state.begun + USUAL_TRIALS if state.unlimited else state.target
        if not state.budget and not (state.unlimited and state.horizon):
            allowed = trials * each + (FRONT_TRAININGS if spec.others else EXTRA_TRAININGS) * last
        total = min(allowed, state.budget or math.inf, state.horizon or math.inf)
        trainings = RESERVE_TRAININGS + spec.known
        if total == state.horizon:  # a training takes as long however many workers there are
            trainings = max(trainings, len(state.running()) + 1)
        reserve = min(trainings * last, max(RESERVE_SHARE * total, last))
        reserve = max(reserve, FRONT_SHARE * total if spec.others else 0)
        first = next(iter(spec.pruning_rungs), last)
        sampler = SamplerBudget(min(total / first, state.target), timed=total == state.horizon)
        return cls(trials, total, total - state.spent, reserve, first, sampler, total == allowed)
