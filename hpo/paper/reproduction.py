"""Running the tables' trainings within a budget, and keeping what they scored."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hpo.paper.tables import NEIGHBOUR, TRAININGS, tests_of
from hpo.retraining import Retraining
from hpo.study_file import load_config
from oneshot import evaluation
from oneshot.config import Config
from oneshot.data import held_out
from oneshot.data.problem import load_problem
from oneshot.devices import Device
from oneshot.files import atomic
from oneshot.intervals import Score
from oneshot.model import Model, best_model
from oneshot.neighbour import neighbour_on_lake, neighbour_on_mnist
from oneshot.shapes import cost_per_epoch
from oneshot.stopping import Result

FORMAT = 1


class Outcome(BaseModel):
    format: int = FORMAT
    scores: dict[str, Score]
    """By test. A training that diverged before any validation has none."""
    stop: str = "budget"
    """budget, patience, diverged, or cut short."""
    epochs: float = 0.0
    cost: float = 0.0


class Reproduction:
    """Outcomes are named after their config and data, so other settings never pass for these."""

    def __init__(
        self, changes: Mapping[str, Any], data: Path | None, device: Device, runs: Path
    ) -> None:
        self.data, self.device, self.runs = data, device, runs
        self.configs = {
            name: load_config(study, own | dict(changes))
            for name, (study, own) in TRAININGS.items()
        }
        self.fingerprint = load_problem(self.configs["fast"], data).fingerprint

    def outcomes(self) -> dict[str, Outcome]:
        found = {name: self._stored(name) for name in self.configs}
        scores = {"lake_400": neighbour_on_lake(self.data), "mnist": neighbour_on_mnist(self.data)}
        return {NEIGHBOUR: Outcome(scores=scores)} | {n: o for n, o in found.items() if o}

    def run(
        self,
        names: Sequence[str],
        seconds: float,
        watch: Callable[[str, Result], None],
        interrupted: Callable[[], bool],
    ) -> None:
        """The cheapest go first. Each may use an equal share of the time that is left."""
        due = [n for n in names if not (stored := self._stored(n)) or stored.stop == "cut short"]
        due.sort(key=lambda name: _full_cost(self.configs[name]))
        deadline = time.monotonic() + seconds
        for position, name in enumerate(due):
            if (now := time.monotonic()) >= deadline or interrupted():
                return
            self._train(name, now + (deadline - now) / (len(due) - position), watch, interrupted)
            self.device.release_memory()

    def _train(
        self,
        name: str,
        until: float,
        watch: Callable[[str, Result], None],
        interrupted: Callable[[], bool],
    ) -> None:
        retraining = Retraining(self.configs[name], self.data, self.device, self.runs)
        trainer = retraining.trainer
        retraining.run(
            lambda result: watch(name, result), lambda: interrupted() or time.monotonic() > until
        )
        if interrupted() or not trainer.steps:
            return
        stop = trainer.last.stop if trainer.last else None
        # After the checkpoint, so that this extra look does not change how the training goes on.
        last = trainer.last if stop else trainer.validate()
        model = best_model(trainer) if last and last.best_epoch else None
        outcome = Outcome(
            scores={test: self._score(model, test) for test in tests_of(name)} if model else {},
            stop=stop or "cut short",
            epochs=trainer.steps / trainer.steps_per_epoch,
            cost=trainer.cost,
        )
        with atomic(self._file(name)) as draft:
            draft.write_text(outcome.model_dump_json(indent=1), encoding="utf-8")
        if stop:
            retraining.checkpoint.unlink(missing_ok=True)

    def _score(self, model: Model, test: str) -> Score:
        if test == "verification":
            part = held_out.alphabets(model.config, self.data)
            exam = evaluation.Exam(model.scorer, part.with_drawers(held_out.drawers(model.config)))
            return exam.verification(model.calibration)
        return (evaluation.lake_400 if test == "lake_400" else evaluation.mnist)(model, self.data)

    def _file(self, name: str) -> Path:
        return self.runs / "paper" / f"{name}.{self.configs[name].digest(self.fingerprint)}.json"

    def _stored(self, name: str) -> Outcome | None:
        file = self._file(name)
        return Outcome.model_validate_json(file.read_bytes()) if file.exists() else None


def _full_cost(config: Config) -> int:
    return cost_per_epoch(config) * config.training.epochs
