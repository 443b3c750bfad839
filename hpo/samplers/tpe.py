"""Optuna's TPE, shown each range on its own spacing, and the trials in the study's ranking."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from hpo.samplers.base import SamplerBudget
from hpo.samplers.prior import Points, Prior
from hpo.study.distributions import study_in_memory
from hpo.study.ranking import rank_key
from hpo.study.space import Choice
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

STARTUP_TRIALS = 10


class TPESampler:
    """A trial's value in its Optuna study is its rank, so pruned and failed ones count."""

    def __init__(self, spec: StudySpec, prior: Prior) -> None:
        self.spec, self.prior, self.mirror = spec, prior, study_in_memory()
        self.axes: dict[str, BaseDistribution] = {
            key: CategoricalDistribution(list(map(each.position, each.choices)))
            if isinstance(each, Choice)
            else FloatDistribution(0, 1)
            for key, each in prior.dimensions.items()
        }
        self.keys: dict[int, tuple[int, float]] = {}
        """The rank key of each trial in the mirror, by config."""

    def candidates(
        self, trials: Sequence[Trial], generator: np.random.Generator, budget: SamplerBudget
    ) -> Points | None:
        for trial in (each for each in trials if each.finished or each.paused):
            if trial.config_id not in self.keys:
                point = self.prior.point(trial.params).clip(0, 1).tolist()
                params = {k: x for k, x in zip(self.axes, point, strict=True) if not math.isnan(x)}
                axes = {key: self.axes[key] for key in params}
                row = optuna.create_trial(params=params, distributions=axes, value=0)
                self.mirror.add_trial(row)
            self.keys[trial.config_id] = rank_key(self.spec, trial)  # a paused trial's may change
        if len(self.keys) < STARTUP_TRIALS:
            return None
        ranks = {key: rank for rank, key in enumerate(sorted(self.keys.values()))}
        rows = self.mirror.get_trials(False, [TrialState.COMPLETE])
        for row, key in zip(rows, self.keys.values(), strict=True):
            row.value = ranks[key]
        seed = int(generator.integers(2**31))
        with warnings.catch_warnings(action="ignore"):  # that grouping is experimental
            sampler = optuna.samplers.TPESampler(group=True, constant_liar=False, seed=seed)
        self.mirror.sampler = sampler
        proposal = self.mirror.ask(self.axes).params
        return np.array([[proposal[key] for key in self.axes]])
