"""Optuna's TPE, shown the study in the prior's coordinates and in the ladder's order."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

from hpo.search.ladder import standing
from hpo.search.prior import TREND, Points, Prior
from hpo.search.trial import Trial
from hpo.study import Study

EDGE = 0.999
CANDIDATES = 300  # the best of Optuna's usual 24 is little better than chance in 27 dimensions


class TreeParzen:
    """Keeps an in-memory Optuna study in which every finished trial is a complete one.

    Its value there is its standing, so TPE learns from pruned and diverged trials. Each informed
    axis is squashed so that the prior is uniform on it, which is what TPE assumes. The trend that a
    family's layers share has an axis of its own, or TPE would have to move them one by one.
    """

    startup_trials = 10

    def __init__(self, study: Study, prior: Prior) -> None:
        self.study, self.prior = study, prior
        self.families = prior.families[prior.families @ prior.informed > 1] * prior.informed
        self.own = np.where(self.families.any(0), (1 - TREND) ** 0.5, 1)
        names = [*study.space.dimensions, *(f"trend {n}" for n in range(len(self.families)))]
        self.axes: dict[str, BaseDistribution] = {name: FloatDistribution(-1, 1) for name in names}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.mirror = optuna.create_study()
        self.known: set[int] = set()

    def candidates(self, trials: Sequence[Trial], generator: np.random.Generator) -> Points:
        for trial in trials:
            if trial.finished and trial.ordinal not in self.known:
                self.known.add(trial.ordinal)
                squashed = self._squash(self.prior.point(trial.params))
                self.mirror.add_trial(
                    optuna.create_trial(
                        params=dict(zip(self.axes, squashed.tolist(), strict=True)),
                        distributions=self.axes,
                        value=standing(self.study, trial),
                    )
                )
        seed = int(generator.integers(2**31))
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, n_ei_candidates=CANDIDATES, constant_liar=False, seed=seed
        )
        asking = optuna.create_trial(state=TrialState.RUNNING)
        proposal = sampler.sample_relative(self.mirror, asking, self.axes)
        return self._unsquash(np.array([proposal[key] for key in self.axes]))[None]

    def _squash(self, point: Points) -> Points:
        z = self.prior.standardise(point)
        trends = self.families @ z / self.families.sum(1)
        z = np.concatenate([(z - trends @ self.families) / self.own, trends])
        squashed: Points = z / np.sqrt(2 + z**2)
        squashed[: len(point)] = np.where(
            self.prior.informed, squashed[: len(point)], 2 * point - 1
        )
        return squashed.clip(-1, 1)

    def _unsquash(self, squashed: Points) -> Points:
        inside = squashed.clip(-EDGE, EDGE)
        own, trends = np.split(inside * np.sqrt(2 / (1 - inside**2)), [len(self.own)])
        believed = self.prior.centre + self.prior.spread * (own * self.own + trends @ self.families)
        return np.where(self.prior.informed, believed, (squashed[: len(own)] + 1) / 2).clip(0, 1)
