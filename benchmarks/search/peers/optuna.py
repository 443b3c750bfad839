"""Stock Optuna. Its pruners stop a trial for good."""

from collections.abc import Hashable
from typing import Any

import optuna
from optuna.pruners import (
    BasePruner,
    HyperbandPruner,
    MedianPruner,
    NopPruner,
    SuccessiveHalvingPruner,
)
from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, RandomSampler, TPESampler

from benchmarks.search.clock import Setting
from benchmarks.search.task import FIRST_RUNG, Config, Parameter


class TPE:
    conditional = True

    def __init__(self, setting: Setting) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.setting, self.trials = setting, dict[Hashable, optuna.Trial]()
        self.study = optuna.create_study(
            study_name=f"peer {setting.seed}",  # Hyperband hashes it to choose brackets
            sampler=self.sampler(),
            pruner=self.pruner(),
        )

    def sampler(self) -> BaseSampler:
        grouped = any(each.when for each in self.setting.task.parameters)
        return TPESampler(seed=self.setting.seed, multivariate=grouped or None, group=grouped)

    def pruner(self) -> BasePruner:
        return NopPruner()

    def ask(self) -> tuple[Hashable, Config] | None:
        trial, config = self.study.ask(), Config()
        for each in self.setting.task.parameters:
            if not self.conditional or each.is_active(config):
                config[each.name] = suggest(trial, each)
        self.trials[trial.number] = trial
        return trial.number, config

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        running = self.trials[trial]
        if step == self.setting.task.steps:
            self.study.tell(running, loss)
        elif not isinstance(self.study.pruner, NopPruner):
            running.report(loss, step)
            if running.should_prune():
                self.study.tell(running, state=optuna.trial.TrialState.PRUNED)
                return False
        return True


class DefaultsByTrials(TPE):
    """`create_study().optimize(objective, n_trials)`, with a trial for each training."""

    def pruner(self) -> BasePruner:
        return MedianPruner()

    def ask(self) -> tuple[Hashable, Config] | None:
        more = len(self.trials) < self.setting.budget // self.setting.task.steps
        return super().ask() if more else None


class TPEHalving(TPE):
    def pruner(self) -> BasePruner:
        return SuccessiveHalvingPruner(min_resource=FIRST_RUNG)


class TPEHyperband(TPE):
    def pruner(self) -> BasePruner:
        return HyperbandPruner(FIRST_RUNG, self.setting.task.steps)


class RandomHalving(TPEHalving):
    def sampler(self) -> BaseSampler:
        return RandomSampler(self.setting.seed)


class RandomHyperband(TPEHyperband):
    def sampler(self) -> BaseSampler:
        return RandomSampler(self.setting.seed)


class GP(TPE):
    """It ignores pruned trials, and models only the parameters that every trial has."""

    conditional = False

    def sampler(self) -> BaseSampler:
        exact = not (self.setting.noisy or self.setting.task.rough)
        return GPSampler(seed=self.setting.seed, deterministic_objective=exact)


class CMAES(GP):
    """It cannot move choices, so those go to TPE."""

    def sampler(self) -> BaseSampler:
        seed = self.setting.seed
        others = TPESampler(seed=seed)
        return CmaEsSampler(seed=seed, independent_sampler=others, warn_independent_sampling=False)


def suggest(trial: optuna.Trial, each: Parameter) -> Any:
    if each.choices:
        return trial.suggest_categorical(each.name, each.choices)
    if each.whole:
        return trial.suggest_int(each.name, int(each.low), int(each.high), log=each.log)
    return trial.suggest_float(each.name, each.low, each.high, log=each.log)
