"""`hpo launch` as a process of its own, with the fake learner behind the seam."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

from benchmarks.service import fake_objective
from benchmarks.service.fake_learner import Behaviour, FakeLearner, fake_spec
from hpo.cli import reporting_errors
from hpo.cli.launch import supervise
from hpo.cli.location import Location
from hpo.learners.base import Learner, Resources
from hpo.learners.custom import study_file
from hpo.runtime.launcher.opening import Request, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.worker.config import Timing

QUICK = Timing(beat=0.3, grace=3.0, outage=60.0)


@dataclass(frozen=True)
class Launch:
    storage: str
    runs: Path
    trials: int
    workers: int = 1
    name: str = "fake"
    settings: dict[str, Any] = field(default_factory=dict)
    """For `fake_spec`."""
    behaviour: Behaviour = field(default_factory=Behaviour)
    timing: Timing = QUICK
    objective: bool = False
    """Whether to run the fake objective instead. Then `settings` are keys of `[search]`."""
    front: bool = False
    """Whether that has a second objective, and a constraint."""

    def start(self, log: Path) -> "subprocess.Popen[bytes]":
        code = "import pickle, sys; pickle.load(sys.stdin.buffer).run()"
        variables = {
            "OPENBLAS_NUM_THREADS": "1",
            "FAKE_SECONDS": str(self.behaviour.step_seconds),
            "FAKE_HANG": str(self.behaviour.hang or ""),
        }
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", code],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=Path(__file__).parents[2],
                env=os.environ | variables,
            )
        assert process.stdin
        with process.stdin:
            pickle.dump(self, process.stdin)
        return process

    def learner(self) -> Learner:
        if not self.objective:
            return FakeLearner(fake_spec(**self.settings), self.behaviour)
        code = study_file.read_code(f"{fake_objective.__file__}:objective")
        assert code
        keys = {"direction": "maximize", "metric": "log likelihood", "steps": fake_objective.STEPS}
        if self.front:
            keys |= {"direction": ["maximize", "minimize"], "metric": ["log likelihood", "cost"]}
        search = {f"search.{key}": value for key, value in self.settings.items()}
        return code.learner(study_file.load_study(code, keys | search, None, False))

    def run(self) -> None:
        learner = self.learner()
        pool = WorkerPool(learner, [Resources()] * self.workers, self.runs, timing=self.timing)
        with reporting_errors():
            at = Location(self.storage, self.runs)
            at.study = open_for_launch(
                at.database, self.name, pool, Request({"trials": self.trials})
            )
            try:
                supervise(at, pool)
            except typer.Exit as interrupted:
                sys.exit(interrupted.exit_code)
