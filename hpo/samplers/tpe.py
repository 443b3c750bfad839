"""Optuna's TPE, shown the study in the prior's coordinates and in the order of its ranking."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

from hpo.samplers.prior import TREND, Points, Prior
from hpo.study.ranking import rank_key
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

EDGE = 0.999
CANDIDATES = 300  # the best of Optuna's usual 24 is little better than chance in 27 dimensions


class TPESampler:
    """Keeps an in-memory Optuna study in which every finished trial is a complete one.

    Its value there is its rank, so TPE learns from pruned and failed trials. Each informed
    axis is squashed so that the prior is uniform on it, which is what TPE assumes. The trend that a
    family's members share has an axis of its own, or TPE would have to move them one by one.
    """

    startup_trials = 10

    def __init__(self, spec: StudySpec, prior: Prior) -> None:
        self.spec, self.prior = spec, prior
        self.families = prior.families[prior.families @ prior.informed > 1] * prior.informed
        self.own = np.where(self.families.any(0), (1 - TREND) ** 0.5, 1)
        names = [*spec.space.dimensions, *(f"trend {n}" for n in range(len(self.families)))]
        self.axes: dict[str, BaseDistribution] = {name: FloatDistribution(-1, 1) for name in names}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.mirror = optuna.create_study()
        self.keys: dict[int, tuple[int, float]] = {}
        """The rank key of each trial in the mirror, by config."""

    def candidates(self, trials: Sequence[Trial], generator: np.random.Generator) -> Points:
        for trial in trials:
            if trial.finished and trial.config_id not in self.keys:
                self.keys[trial.config_id] = rank_key(self.spec, trial)
                squashed = self._squash(self.prior.point(trial.params))
                self.mirror.add_trial(
                    optuna.create_trial(
                        params=dict(zip(self.axes, squashed.tolist(), strict=True)),
                        distributions=self.axes,
                        value=0,
                    )
                )
        ranks = {key: rank for rank, key in enumerate(sorted(self.keys.values()))}
        for row, key in zip(self.mirror.get_trials(False), self.keys.values(), strict=True):
            row.value = ranks[key]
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
