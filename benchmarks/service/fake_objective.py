"""The fake learner as a user's objective, which pauses and resumes."""

import os
from pathlib import Path

import optuna

from benchmarks.service.fake_learner import Behaviour, true_value
from hpo.learners.custom.objective.trial import Trial

STEPS = 16


def objective(trial: Trial) -> float:
    """Its values follow from the count in its checkpoint, so a wrong checkpoint shows in them."""
    hang = os.environ["FAKE_HANG"]
    behaviour = Behaviour(float(os.environ["FAKE_SECONDS"]), hang=Path(hang) if hang else None)
    params = {key: trial.suggest_float(key, 0, 1) for key in ("x0", "x1")}
    done = int((trial.checkpoint / "done").read_text()) if trial.checkpoint else 0

    def save(folder: Path) -> None:
        (folder / "done").write_text(str(done))

    for step in range(trial.step + 1, STEPS + 1):
        behaviour.take_step()
        done += 1
        trial.report(true_value(dict(params), trial.seed, done), step, save=save)
        if trial.should_prune():
            raise optuna.TrialPruned
    return true_value(dict(params), trial.seed, done)
