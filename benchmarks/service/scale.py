"""Many workers on one PostgreSQL, and how the search and `hpo status` cope with a large study.

python -m benchmarks.service.scale
"""

import itertools
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from threadpoolctl import threadpool_limits

from benchmarks.service.audit import stored_trials, violations
from benchmarks.service.fake_learner import Behaviour
from benchmarks.service.launcher import Launch
from benchmarks.service.postgres import Postgres, running_postgres
from hpo.runtime.worker.config import Timing
from hpo.samplers.proposer import Proposer
from hpo.storage.database import Database
from hpo.storage.registry import read_study
from hpo.storage.study_storage import StudyStorage
from hpo.storage.url import parse_url

LAUNCHERS = 4
TRIAL_SECONDS = 10.0


def run_together(launch: Launch, server: Postgres) -> StudyStorage:
    """Start every launcher at once on an empty database, and audit the study that they leave."""
    log, connections = launch.runs / "launchers.log", []
    launchers = [launch.start(log) for _ in range(LAUNCHERS)]
    while any(launcher.poll() is None for launcher in launchers):
        connections.append(server.clients())
        time.sleep(1)
    if any(launcher.returncode for launcher in launchers):
        raise SystemExit(log.read_text()[-3000:])
    study = read_study(Database(parse_url(launch.storage)), launch.name)
    if wrong := list(violations(study, launch.trials, log=log.read_text())):
        raise SystemExit("\n".join(wrong))
    trials = stored_trials(study)
    moments = [m for t in trials for m in (t.datetime_start, t.datetime_complete) if m]
    seconds = (max(moments) - min(moments)).total_seconds()
    print(
        f"{LAUNCHERS * launch.workers} workers finished exactly {launch.trials} trials in "
        f"{seconds:.0f} s, {launch.trials / seconds:.1f} a second, and lost "
        f"{len(trials) - launch.trials} attempts. Connections: {statistics.median(connections):g} "
        f"as a rule, and at most {max(connections)}.",
        flush=True,
    )
    return study


def large_study(study: StudyStorage, storage: str) -> None:
    trials, sampler, seconds = study.state().trials, Proposer(study.spec, lambda _: True), []
    for seed in range(10):
        began = time.perf_counter()
        with threadpool_limits(1):  # as in a worker
            sampler.propose(trials, len(trials), seed)
        seconds.append(time.perf_counter() - began)
    began = time.perf_counter()
    environment = os.environ | {"HPO_STORAGE": storage}
    command = [sys.executable, "-m", "hpo", "status"]
    subprocess.run(command, env=environment, capture_output=True, check=True)
    print(
        f"At {len(trials)} trials a proposal takes {statistics.median(seconds):.3f} s (the slowest "
        f"{max(seconds):.3f}), and `hpo status` {time.perf_counter() - began:.2f} s.",
        flush=True,
    )


def coordination(study: StudyStorage) -> None:
    """From the start of a worker's trial to the start of its next, less the training itself."""
    starts: dict[str | None, list[float]] = {}
    for row, trial in zip(study.state().trials, stored_trials(study), strict=True):
        assert trial.datetime_start
        starts.setdefault(row.worker, []).append(trial.datetime_start.timestamp())
    # A worker's first trial shares the machine with the others' start-up.
    gaps = [b - a - TRIAL_SECONDS for s in starts.values() for a, b in itertools.pairwise(s[1:])]
    print(
        f"Coordination takes {statistics.median(gaps) / TRIAL_SECONDS:.1%} of a "
        f"{TRIAL_SECONDS:g}-second trial (median of {len(gaps)})."
    )


def main(workers: int = 32, trials: int = 2000) -> None:
    with running_postgres() as server, TemporaryDirectory() as runs:
        launch = Launch(
            server.new_database(),
            Path(runs),
            trials,
            workers // LAUNCHERS,
            settings={"steps": 144, "dimensions": 36, "rungs": [2, 8, 32]},
            timing=Timing(),
        )
        large_study(run_together(launch, server), launch.storage)
    with running_postgres() as server, TemporaryDirectory() as runs:
        slow = replace(
            launch,
            storage=server.new_database(),
            runs=Path(runs),
            trials=5 * workers,
            settings={"steps": 8, "pruner": "none", "finalists": 0},
            behaviour=Behaviour(TRIAL_SECONDS / 8),
        )
        coordination(run_together(slow, server))


if __name__ == "__main__":
    typer.run(main)
