"""Studies under a seeded stream of faults, each audited at its end.

python -m benchmarks.service.chaos --faults 100 [--sqlite]

The seed fixes the faults' order and spacing. Where each one lands is up to the scheduler.
"""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import typer
from optuna.trial import FrozenTrial

from benchmarks.service.audit import counts, stored_trials, violations
from benchmarks.service.fake_learner import Behaviour
from benchmarks.service.launcher import QUICK, Launch
from benchmarks.service.postgres import Postgres, running_postgres
from hpo.storage.database import Database
from hpo.storage.registry import read_study, study_names
from hpo.storage.url import parse_url

LAUNCHERS, WORKERS = 2, 2
PROCESS_FAULTS = (
    *("SIGKILL worker", "SIGTERM worker", "SIGSTOP worker"),
    *("SIGKILL launcher", "SIGTERM launcher", "SIGSTOP launcher"),
)
SERVER_FAULTS = ("restart database", "crash database", "terminate connections")
CALM_SECONDS = 180  # for a study to end once the faults stop


class Storm:
    """One study. A launcher that ends before the study does is started again, as its user would."""

    def __init__(self, launch: Launch, server: Postgres | None) -> None:
        self.launch, self.server, self.log = launch, server, launch.runs / "launchers.log"
        self.database = Database(parse_url(launch.storage), patience=QUICK.outage)
        self.launchers = [launch.start(self.log) for _ in range(LAUNCHERS)]
        self.workers: set[psutil.Process] = set()
        self.seen: dict[int, FrozenTrial] = {}

    def goes_on(self, seconds: float) -> bool:
        """Wait, look at the study, and say whether it has yet to end."""
        time.sleep(seconds)
        if all(launcher.poll() == 0 for launcher in self.launchers):
            return False
        self.launchers = [self.launch.start(self.log) if p.poll() else p for p in self.launchers]
        for launcher in self.launchers:
            with suppress(psutil.NoSuchProcess):
                self.workers.update(psutil.Process(launcher.pid).children())
        if self.launch.name in study_names(self.database):
            for trial in stored_trials(read_study(self.database, self.launch.name)):
                if counts(trial):
                    self.seen.setdefault(trial.number, trial)
        return True

    def strike(self, fault: str, generator: random.Random) -> bool:
        """Say whether there was anything to strike. Of workers, only those at work are."""
        action, _, target = fault.partition(" ")
        pick, pause = generator.random(), generator.uniform(0.1, 1.6) * QUICK.grace
        if self.server and fault in SERVER_FAULTS:
            if action == "terminate":
                return self.server.clients(terminate=True) > 0
            self.server.stop("fast" if action == "restart" else "immediate")
            time.sleep(pause / 2)
            self.server.start()
            return True
        victims = [psutil.Process(each.pid) for each in self.launchers if each.poll() is None]
        if target == "worker":
            signed = {b.pid for b in read_study(self.database, self.launch.name).workers()}
            victims = [each for each in self._alive() if each.pid in signed]
        with suppress(psutil.NoSuchProcess, IndexError):
            victim = victims[int(pick * len(victims))]
            victim.send_signal(signal.Signals[action])
            if action == "SIGSTOP":
                time.sleep(pause)
                victim.resume()
            return True
        return False

    def audit(self) -> list[str]:
        study, log = read_study(self.database, self.launch.name), self.log.read_text()
        found = list(violations(study, self.launch.trials, self.seen.values(), log))
        found += [f"worker {each.pid} outlived the study" for each in self._alive()]
        return found + ([f"a process crashed:\n{log}"] if "Traceback" in log else [])

    def close(self) -> None:
        for launcher in self.launchers:
            launcher.kill()
        for worker in self._alive():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        self.database.close()

    def _alive(self) -> list[psutil.Process]:
        alive = []
        for worker in sorted(self.workers, key=lambda each: each.pid):
            with suppress(psutil.NoSuchProcess):
                alive += [worker] if worker.is_running() and worker.status() != "zombie" else []
        return alive


def chaos(server: Postgres | None, faults: int, seed: int, trials: int) -> list[str]:
    """Run studies until that many faults have landed, and return what is wrong with them."""
    generator, landed, wrong = random.Random(seed), Counter[str](), list[str]()
    kinds, deck = [*PROCESS_FAULTS, *(SERVER_FAULTS if server else ())], list[str]()
    while landed.total() < faults:
        with ExitStack() as stack:
            runs = Path(stack.enter_context(TemporaryDirectory()))
            storage = server.new_database() if server else f"sqlite:///{runs}/studies.db"
            launch = Launch(storage, runs, trials, WORKERS, behaviour=Behaviour(step_seconds=0.2))
            storm = stack.enter_context(closing(Storm(launch, server)))
            last_fault = time.monotonic()
            while storm.goes_on(generator.uniform(0.3, 1.5)):
                if time.monotonic() - last_fault > CALM_SECONDS:
                    return [*wrong, f"the study did not end:\n{storm.log.read_text()}"]
                if storm.seen and landed.total() < faults:
                    deck = deck or generator.sample(kinds, len(kinds))
                    if storm.strike(deck[-1], generator):
                        landed[deck.pop()] += 1
                        last_fault = time.monotonic()
            found = storm.audit()
            states = Counter(
                trial.state.name for trial in stored_trials(read_study(storm.database, launch.name))
            )
            print(f"{dict(states)}; faults so far: {landed.total()}; wrong: {found}", flush=True)
            wrong += found
    print(dict(landed))
    return wrong


def main(faults: int = 100, seed: int = 0, trials: int = 60, sqlite: bool = False) -> None:
    with ExitStack() as stack:
        server = None if sqlite else stack.enter_context(running_postgres())
        wrong = chaos(server, faults, seed, trials)
    print("\n".join(wrong) or "Every study ended whole.")
    raise typer.Exit(int(bool(wrong)))


if __name__ == "__main__":
    typer.run(main)
