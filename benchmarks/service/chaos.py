"""Studies under a seeded stream of faults, each audited at its end.

python -m benchmarks.service.chaos --faults 100 [--sqlite] [--front] [--disk SMALL_EMPTY_DISK]

The seed fixes how the faults are drawn. Where each one lands is up to the scheduler.
"""

import itertools
import random
import shutil
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.service.fake_learner import Behaviour
from benchmarks.service.faults import faults_for, new_deck
from benchmarks.service.launcher import QUICK, Launch
from benchmarks.service.postgres import Postgres, running_postgres
from benchmarks.service.storm import Storm

WORKERS = 2
TIMING = replace(QUICK, beat=0.5, grace=2.5, hang=3.0)
CALM_SECONDS = 180  # for a study to end once the faults stop
LARGEST_DISK = 100 * 2**20


def chaos(
    server: Postgres | None,
    faults: int,
    seed: int,
    trials: int,
    disk: Path | None = None,
    front: bool = False,
) -> list[str]:
    """Run studies until that many faults have landed, and return what is wrong with them.

    They are of the fake learner and the fake objective in turn; an odd seed begins with the latter.
    With `front`, all are of the objective, with a second value and a constraint.
    """
    generator, landed, tally = random.Random(seed), Counter[str](), Counter[str]()
    wrong, deck, turns = list[str](), list[str](), itertools.count(seed)
    while landed.total() < faults:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            objective = front or next(turns) % 2 == 1
            launch = Launch(
                server.new_database() if server else f"sqlite:///{folder}/studies.db",
                Path(stack.enter_context(TemporaryDirectory(dir=disk))),
                trials,
                WORKERS,
                settings={} if objective else {"dimensions": 4},
                behaviour=Behaviour(step_seconds=0.2, hang=folder / "hang"),
                timing=TIMING,
                objective=objective,
                front=front,
            )
            storm = stack.enter_context(closing(Storm(launch, folder, server, disk is not None)))
            kinds, last_fault = faults_for(storm), time.monotonic()
            while storm.goes_on():
                if time.monotonic() - last_fault > CALM_SECONDS:
                    return [*wrong, f"the study did not end:\n{storm.log.read_text()}"]
                if storm.begun and landed.total() < faults and not storm.is_done():
                    deck = [kind for kind in deck if kind in kinds]
                    deck = deck or new_deck(kinds, generator)
                    if kinds[kind := deck.pop()](storm, generator):
                        landed[kind] += 1
                        last_fault = time.monotonic()
                    else:
                        deck.insert(0, kind)
                time.sleep(generator.uniform(0.2, 0.8))
            wrong += (found := storm.audit())
            tally += storm.tally
            print(f"{dict(storm.tally)}; faults: {landed.total()}; wrong: {found}", flush=True)
    print(dict(sorted(landed.items())), dict(tally), sep="\n")
    return wrong


def main(
    faults: int = 100,
    seed: int = 0,
    trials: int = 40,
    sqlite: bool = False,
    front: bool = False,
    disk: Path | None = None,
) -> None:
    if disk and shutil.disk_usage(disk).total > LARGEST_DISK:
        raise typer.BadParameter("--disk gets filled, so give a file system of at most 100 MB.")
    with ExitStack() as stack:
        server = None if sqlite else stack.enter_context(running_postgres(fsync=False))
        wrong = chaos(server, faults, seed, trials, disk, front)
    print("\n".join(wrong) or "Every study ended whole.")
    raise typer.Exit(int(bool(wrong)))


if __name__ == "__main__":
    typer.run(main)
