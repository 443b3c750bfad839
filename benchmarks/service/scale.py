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
from benchmarks.service.launcher import Launch
from benchmarks.service.postgres import Postgres, running_postgres
from benchmarks.service.trivial import Habits
from hpo.search.sampler import Sampler
from hpo.storage.address import parse_address
from hpo.storage.catalogue import read_ledger
from hpo.storage.database import Database
from hpo.storage.ledger import Ledger
from hpo.workers.orders import Timing

LAUNCHERS = 4
TRIAL_SECONDS = 10.0


def run_together(launch: Launch, server: Postgres) -> Ledger:
    """Start every launcher at once on an empty database, and audit the study that they leave."""
    log, connections = launch.runs / "launchers.log", []
    launchers = [launch.start(log) for _ in range(LAUNCHERS)]
    while any(launcher.poll() is None for launcher in launchers):
        connections.append(server.clients())
        time.sleep(1)
    if any(launcher.returncode for launcher in launchers):
        raise SystemExit(log.read_text()[-3000:])
    ledger = read_ledger(Database(parse_address(launch.storage)), launch.name)
    if wrong := list(violations(ledger, launch.trials, log=log.read_text())):
        raise SystemExit("\n".join(wrong))
    trials = stored_trials(ledger)
    moments = [m for t in trials for m in (t.datetime_start, t.datetime_complete) if m]
    seconds = (max(moments) - min(moments)).total_seconds()
    print(
        f"{LAUNCHERS * launch.workers} workers finished exactly {launch.trials} trials in "
        f"{seconds:.0f} s, {launch.trials / seconds:.1f} a second, and lost "
        f"{len(trials) - launch.trials} attempts. Connections: {statistics.median(connections):g} "
        f"as a rule, and at most {max(connections)}.",
        flush=True,
    )
    return ledger


def large_study(ledger: Ledger, storage: str) -> None:
    trials, sampler, seconds = ledger.agenda().trials, Sampler(ledger.study), []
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


def coordination(ledger: Ledger) -> None:
    """From the start of a worker's trial to the start of its next, less the training itself."""
    starts: dict[str | None, list[float]] = {}
    for row, trial in zip(ledger.agenda().trials, stored_trials(ledger), strict=True):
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
            study="omniglot",
            timing=Timing(),
        )
        large_study(run_together(launch, server), launch.storage)
    with running_postgres() as server, TemporaryDirectory() as runs:
        slow = replace(
            launch,
            storage=server.new_database(),
            runs=Path(runs),
            trials=5 * workers,
            settings={"search.epochs": 8, "search.pruner": "none", "search.finalists": 0},
            habits=Habits(TRIAL_SECONDS / 8),
        )
        coordination(run_together(slow, server))


if __name__ == "__main__":
    typer.run(main)
