"""Optuna's TPE, shown the study in the prior's coordinates and in the order of its ranking."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from hpo.samplers.base import Room
from hpo.samplers.prior import TREND, Points, Prior
from hpo.study.ranking import as_if_prunable, rank_key
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

STARTUP_TRIALS = 10
EDGE = 0.999
# The best of Optuna's usual 24 is little better than chance in 27 dimensions.
LEAST_CANDIDATES, CANDIDATES_A_DIMENSION, MOST_CANDIDATES = 24, 12, 300


class TPESampler:
    """Keeps an in-memory Optuna study in which every finished trial is a complete one.

    Its value there is its rank, so TPE learns from pruned and failed trials. Each informed
    axis is squashed so that the prior is uniform on it, which is what TPE assumes. The trend that a
    family's members share has an axis of its own, or TPE would have to move them one by one.
    """

    def __init__(self, spec: StudySpec, prior: Prior) -> None:
        self.spec, self.prior = spec, prior
        self.families = prior.families[prior.families @ prior.informed > 1] * prior.informed
        self.own = np.where(self.families.any(0), (1 - TREND) ** 0.5, 1)
        names = [*spec.space.dimensions, *(f"trend {n}" for n in range(len(self.families)))]
        self.axes: dict[str, BaseDistribution] = {name: FloatDistribution(-1, 1) for name in names}
        for key, count in zip(spec.space.dimensions, prior.choices.tolist(), strict=True):
            if count:
                self.axes[key] = CategoricalDistribution(range(count))
        self.users: dict[str, list[int]] = {name: [] for name in names}
        """The trials that used each axis. Axes that are always used together are sampled so."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.storage = optuna.storages.InMemoryStorage()
        self.mirror = optuna.create_study(storage=self.storage)
        self.keys: dict[int, tuple[int, float]] = {}
        """The rank key of each trial in the mirror, by config."""

    def candidates(
        self, trials: Sequence[Trial], generator: np.random.Generator, room: Room
    ) -> Points | None:
        finished = [trial for trial in trials if trial.finished or trial.paused]
        if len(finished) < STARTUP_TRIALS:
            return None
        for trial in finished:
            new = trial.config_id not in self.keys
            self.keys[trial.config_id] = rank_key(self.spec, trial)  # a paused trial's may change
            if new:
                squashed = self._squash(self.prior.point(trial.params))
                pairs = zip(self.axes, squashed.tolist(), strict=True)
                params = {key: value for key, value in pairs if not math.isnan(value)}
                axes = {key: self.axes[key] for key in params}
                self.mirror.add_trial(
                    optuna.create_trial(params=params, distributions=axes, value=0)
                )
                for key in params:
                    self.users[key].append(trial.config_id)
        for trial in filter(self.spec.is_baseline, trials):
            if trial.state == "COMPLETE" and self.spec.search.pruner == "halving":
                self.keys[0] = rank_key(self.spec, as_if_prunable(self.spec, trial, trials))
        ranks = {key: rank for rank, key in enumerate(sorted(self.keys.values()))}
        for row, order in zip(self.mirror.get_trials(False), self.keys.values(), strict=True):
            row.value = ranks[order]
        seed = int(generator.integers(2**31))
        count = min(max(CANDIDATES_A_DIMENSION * len(self.own), LEAST_CANDIDATES), MOST_CANDIDATES)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, n_ei_candidates=count, constant_liar=False, seed=seed
        )
        asking = optuna.create_trial(state=TrialState.RUNNING)
        groups, proposal = (
            defaultdict[tuple[int, ...], dict[str, BaseDistribution]](dict),
            dict[str, float](),
        )
        for key, users in self.users.items():
            groups[tuple(users)][key] = self.axes[key]
        # A study caches its trials for a sampler until its next `ask`, so it is loaded anew.
        mirror = optuna.load_study(study_name=None, storage=self.storage)
        for axes in groups.values():
            proposal |= sampler.sample_relative(mirror, asking, axes)
        return self._unsquash(np.array([proposal[key] for key in self.axes]))[None]

    def _squash(self, point: Points) -> Points:
        z = np.nan_to_num(self.prior.standardise(point))
        trends = self.families @ z / self.families.sum(1)
        z = np.concatenate([(z - trends @ self.families) / self.own, trends])
        squashed: Points = z / np.sqrt(2 + z**2)
        squashed[: len(point)] = np.where(
            self.prior.informed, squashed[: len(point)], 2 * point - 1
        )
        squashed = squashed.clip(-1, 1)
        own = np.where(self.prior.choices, self.prior.category(point), squashed[: len(point)])
        squashed[: len(point)] = np.where(np.isnan(point), np.nan, own)
        return squashed

    def _unsquash(self, squashed: Points) -> Points:
        inside = squashed.clip(-EDGE, EDGE)
        own, trends = np.split(inside * np.sqrt(2 / (1 - inside**2)), [len(self.own)])
        believed = self.prior.centre + self.prior.spread * (own * self.own + trends @ self.families)
        plain, choices = squashed[: len(own)], self.prior.choices
        numbers = np.where(self.prior.informed, believed, (plain + 1) / 2)
        return np.where(choices, (plain + 0.5) / choices.clip(1), numbers).clip(0, 1)
