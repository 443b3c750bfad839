"""The fake learner as a user's objective, which pauses and resumes."""

import os
from collections.abc import Mapping
from pathlib import Path

import optuna

from benchmarks.service.fake_learner import Behaviour, true_value
from hpo.learners.custom.objective.trial import Trial

STEPS = 16


def true_cost(params: Mapping[str, float], step: int) -> float:
    return step * (1 + params["x0"])


def true_constraint(params: Mapping[str, float]) -> float:
    return params["x1"] - 0.7


def objective(trial: Trial) -> list[float]:
    """Its values follow from the count in its checkpoint, so a wrong checkpoint shows in them."""
    hang = os.environ["FAKE_HANG"]
    behaviour = Behaviour(float(os.environ["FAKE_SECONDS"]), hang=Path(hang) if hang else None)
    params = {key: trial.suggest_float(key, 0, 1) for key in ("x0", "x1")}
    if front := len(trial.study.directions) > 1:
        trial.set_constraint("limit", true_constraint(params))
    done = int((trial.checkpoint / "done").read_text()) if trial.checkpoint else 0

    def save(folder: Path) -> None:
        (folder / "done").write_text(str(done))

    def values() -> list[float]:
        return [true_value(dict(params), trial.seed, done), *[true_cost(params, done)] * front]

    for step in range(trial.step + 1, STEPS + 1):
        behaviour.take_step()
        done += 1
        trial.report(values(), step, save=save)
        if trial.should_prune():
            raise optuna.TrialPruned
    return values()
