"""Running the tables' trainings within a budget, and keeping what they scored."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hpo.files.atomic import atomic
from hpo.learners.siamese.paper.tables import NEIGHBOUR, TABLES, TRAININGS, Row, tests_of
from hpo.learners.siamese.study_file import load_config
from oneshot.config.formats import digest
from oneshot.config.schema import Config
from oneshot.config.shapes import cost_per_epoch
from oneshot.data.data_module import load_data
from oneshot.evaluation import held_out
from oneshot.evaluation.baselines import neighbour_on_lake, neighbour_on_mnist
from oneshot.evaluation.evaluator import Evaluator, lake_400, mnist
from oneshot.inference.model import Model
from oneshot.metrics.intervals import Score
from oneshot.nn.devices import Device
from oneshot.training.run import Retraining, best_model
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

FORMAT = 1


class Reproduced(BaseModel):
    format: int = FORMAT
    scores: dict[str, Score]
    """By test. A training that diverged before any validation has none."""
    stop: str = "budget"
    """budget, patience, diverged, or cut short."""
    epochs: float = 0.0
    cost: float = 0.0


class Reproduction:
    """Results are named after their config and data, so other settings never pass for these."""

    def __init__(
        self, changes: Mapping[str, Any], data: Path | None, device: Device, runs: Path
    ) -> None:
        self.data, self.device, self.runs = data, device, runs
        self.configs = {
            name: load_config(study, own | dict(changes))
            for name, (study, own) in TRAININGS.items()
        }
        self.fingerprint = load_data(self.configs["fast"], data).fingerprint
        # Now, so that missing test data is met before the training, not after.
        scores = {"lake_400": neighbour_on_lake(data), "mnist": neighbour_on_mnist(data)}
        self.neighbour = Reproduced(scores=scores)

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """Each table's cells, by its test."""
        found = {name: self._stored(name) for name in self.configs}
        outcomes = {NEIGHBOUR: self.neighbour} | {n: o for n, o in found.items() if o}
        return {t.test: [_cell(row, t.test, outcomes) for row in t.rows] for t in TABLES}

    def run(
        self,
        names: Sequence[str],
        seconds: float,
        watch: Callable[[str, Result], None],
        interrupted: Callable[[], bool],
    ) -> None:
        """Train the cheapest first. Each may use an equal share of the time that is left."""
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
        assert isinstance(trainer, Trainer)
        retraining.run(
            lambda result: watch(name, result), lambda: interrupted() or time.monotonic() > until
        )
        if interrupted() or not trainer.steps:
            return
        stop = trainer.last.stop if trainer.last else None
        # After the checkpoint, so that this extra look does not change how the training goes on.
        last = trainer.last if stop else trainer.validate()
        model = best_model(trainer) if last and last.best_epoch else None
        outcome = Reproduced(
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
            evaluator = Evaluator(model.scorer, part.with_drawers(held_out.drawers(model.config)))
            return evaluator.verification(model.calibration)
        return (lake_400 if test == "lake_400" else mnist)(model, self.data)

    def _file(self, name: str) -> Path:
        return self.runs / "paper" / f"{name}.{digest(self.configs[name], self.fingerprint)}.json"

    def _stored(self, name: str) -> Reproduced | None:
        file = self._file(name)
        return Reproduced.model_validate_json(file.read_bytes()) if file.exists() else None


def _full_cost(config: Config) -> int:
    return cost_per_epoch(config) * config.training.epochs


def _cell(row: Row, test: str, outcomes: dict[str, Reproduced]) -> dict[str, Any]:
    cell = {"title": row.title, "published": row.published or None}
    if (outcome := outcomes.get(row.source or "")) is None:
        return cell | {"state": "not run" if row.source else "quoted only"}
    score = asdict(outcome.scores[test]) if test in outcome.scores else {}
    if row.source == NEIGHBOUR:
        return cell | {"state": "none needed", **score}
    state = "finished" if outcome.stop in ("budget", "patience") else outcome.stop
    return cell | {"state": state, **score, "epochs": outcome.epochs, "cost": outcome.cost}
