"""`hpo launch` as a process of its own, with the trivial learner behind the seam."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

from benchmarks.service.trivial import Habits
from hpo.cli import options, reporting_errors
from hpo.cli.launch import supervise
from hpo.launching import Crew, open_for_launch
from hpo.study_file import load_study
from hpo.workers.learner import Seat
from hpo.workers.orders import Timing

QUICK = Timing(beat=0.3, grace=3.0, outage=60.0)


@dataclass(frozen=True)
class Launch:
    storage: str
    runs: Path
    trials: int
    workers: int = 1
    name: str = "trivial"
    study: str = "demo"
    settings: dict[str, Any] = field(default_factory=dict)
    habits: Habits = field(default_factory=Habits)
    timing: Timing = QUICK

    def start(self, log: Path) -> "subprocess.Popen[bytes]":
        code = "import pickle, sys; pickle.load(sys.stdin.buffer).run()"
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", code],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=Path(__file__).parents[2],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        assert process.stdin
        with process.stdin:
            pickle.dump(self, process.stdin)
        return process

    def run(self) -> None:
        seats = [Seat("cpu", 1)] * self.workers
        crew = Crew(seats, None, self.runs, self.habits, timing=self.timing)
        with reporting_errors():
            database = options.connect(self.storage, self.runs)
            study = load_study(self.study, self.settings)
            ledger = open_for_launch(database, self.name, study, crew, self.trials)
            try:
                supervise(ledger, crew, None, "")
            except typer.Exit as interrupted:
                sys.exit(interrupted.exit_code)
