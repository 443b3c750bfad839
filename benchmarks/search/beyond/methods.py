"""One search by hpo or by a peer, giving the configs that it trained to their end, in order."""

from collections.abc import Sequence
from dataclasses import replace

import optuna
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler

from benchmarks.search.clock import Setting
from benchmarks.search.ours import VirtualStudy, default_spec
from benchmarks.search.peers.optuna import suggest
from benchmarks.search.task import Array, Config, Task
from hpo.study.earlier import earlier_study
from hpo.study.metric import Metric
from hpo.study.trial import Report

PEERS = "random", "Optuna TPE", "Optuna GP", "Optuna NSGA-II"
POPULATION = 10  # NSGA-II's default of 50 would spend these budgets on its first generation


def _constraints(task: Task, config: Config) -> dict[str, float]:
    values = task.constraints(config).tolist() if task.constraints else []
    return {f"c{index}": value for index, value in enumerate(values)}


def _curves(task: Task, config: Config, objectives: int) -> list[Array]:
    return [each([config])[0] for each in (task.curves, task.costs)[:objectives] if each]


def ours(
    setting: Setting, objectives: int = 1, earlier: Sequence[optuna.Study] = ()
) -> tuple[list[Config], Config | None]:
    """With the winner that it names."""
    task, learnt = setting.task, [earlier_study("", s.trials, "minimize") for s in earlier]
    changes = {"others": [Metric()] * (objectives - 1), "earlier": learnt, "runs_user_code": True}
    study, ended = VirtualStudy(default_spec(setting).model_copy(update=changes)), []
    while trial := study.claim():
        curves = _curves(task, trial.params, objectives)
        trial = replace(trial, constraints=_constraints(task, trial.params))
        while trial.state == "RUNNING":
            first, *others = (float(curve[trial.step]) for curve in curves)
            report = Report(trial.step + 1, first, others=tuple(others))
            last = report.step == task.steps
            trial = study.report(trial, replace(report, stop="budget") if last else report)
        ended += [trial.params] * (trial.state == "COMPLETE")
    winner = study.scheduler.winner(study.state)
    return ended, winner.params if winner else None


def optunas(
    method: str, setting: Setting, objectives: int = 1, enqueued: Sequence[Config] = ()
) -> optuna.Study:
    """Optuna prunes nothing when there are several objectives."""
    task, seed = setting.task, setting.seed
    samplers: dict[str, BaseSampler] = {
        "random": RandomSampler(seed),
        "Optuna TPE": TPESampler(seed=seed),
        "Optuna NSGA-II": NSGAIISampler(seed=seed, population_size=POPULATION),
    }
    exact = not task.rough
    sampler = samplers.get(method) or GPSampler(seed=seed, deterministic_objective=exact)

    def objective(trial: optuna.Trial) -> list[float]:
        config = {each.name: suggest(trial, each) for each in task.parameters}
        for key, value in _constraints(task, config).items():
            trial.set_constraint(key, value)
        return [curve[-1] for curve in _curves(task, config, objectives)]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
    for config in enqueued:
        study.enqueue_trial(config, skip_if_exists=True)
    study.optimize(objective, setting.budget // task.steps)
    return study
