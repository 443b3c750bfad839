"""What can go wrong with a running study. Each fault says whether it found anything to strike."""

import random
import resource
import shutil
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil

from benchmarks.service.storm import Storm
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.run_folder import RunFolder

Fault = Callable[[Storm, random.Random], bool]

COSTLY = "SIGKILL", "SIGTERM", "stop and resume", "hung trial", "all checkpoints lost"
"""These cost the CPU time of new processes, or of lost work, and so are drawn less often."""


def signal_one(
    number: signal.Signals,
    among: Callable[[Storm], Sequence[psutil.Process]],
    storm: Storm,
    generator: random.Random,
) -> bool:
    if not (victims := among(storm)):
        return False
    victim = generator.choice(victims)
    if number == signal.SIGSTOP:
        return _freeze([victim], generator.uniform(0.1, 1.6) * storm.launch.timing.grace)
    with suppress(psutil.NoSuchProcess):
        victim.send_signal(number)
        return True
    return False


def sleep(everyone: bool, storm: Storm, generator: random.Random) -> bool:
    """A launcher and all its descendants stand for a machine. It sleeps past the grace."""
    launchers, processes = storm.live_launchers(), []
    for launcher in launchers if everyone or not launchers else [generator.choice(launchers)]:
        with suppress(psutil.NoSuchProcess):
            processes += [launcher, *launcher.children(recursive=True)]
    at_work = set(processes) & set(storm.busy_workers())
    return bool(at_work) and _freeze(processes, 1.2 * storm.launch.timing.grace)


def stop_study(storm: Storm, generator: random.Random) -> bool:
    """As `hpo stop` does. The storm then resumes it."""
    if not storm.busy_workers():
        return False
    Coordinator(storm.study).update_control(lambda state: replace(state, stops=state.stops + 1))
    return True


def hang_trial(storm: Storm, generator: random.Random) -> bool:
    token = storm.launch.behaviour.hang
    assert token
    token.touch()
    time.sleep(2 * storm.launch.behaviour.step_seconds)
    try:
        token.unlink()
    except FileNotFoundError:  # a trial has taken it
        return True
    return False


def lose_checkpoints(every: bool, storm: Storm, generator: random.Random) -> bool:
    found = sorted(RunFolder(storm.launch.runs, storm.study).checkpoints.glob("config-*"))
    if not found or storm.is_done():
        return False
    for path in found if every else [generator.choice(found)]:
        storm.deleted.add(path.name)
        with suppress(OSError):
            (shutil.rmtree if path.is_dir() else type(path).unlink)(path)
    return True


def fill_disk(storm: Storm, generator: random.Random) -> bool:
    """A small disk is really filled. Otherwise the workers may write no more bytes to any file."""
    if not (processes := storm.busy_workers()):
        return False
    storm.filled, until = True, time.monotonic() + generator.uniform(0.5, 2.0)
    if storm.small_disk:
        with (ballast := storm.launch.runs / "ballast").open("wb", buffering=0) as file:
            while time.monotonic() < until:  # whatever the study frees is taken too
                try:
                    file.write(bytes(2**16))
                except OSError:
                    time.sleep(0.02)
        ballast.unlink()
    else:
        _limit_files([*processes, *storm.objectives()], 0)
        time.sleep(until - time.monotonic())
        _limit_files([*storm.live_workers(), *storm.objectives()], None)
    return True


def stop_database(mode: str, storm: Storm, generator: random.Random) -> bool:
    assert storm.server
    storm.was_down = True
    storm.server.stop(mode)
    time.sleep(generator.uniform(0.05, 0.8) * storm.launch.timing.grace)
    storm.server.start()
    return True


def terminate_connections(storm: Storm, generator: random.Random) -> bool:
    assert storm.server
    return storm.server.clients(terminate=True) > 0


def _freeze(processes: Iterable[psutil.Process], seconds: float) -> bool:
    frozen = []
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                frozen.append(process)
        time.sleep(seconds)
    finally:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    return bool(frozen)


def _limit_files(processes: Iterable[psutil.Process], size: int | None) -> None:
    usual, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, (usual if size is None else size, hard))


def new_deck(kinds: Iterable[str], generator: random.Random) -> list[str]:
    deck = [kind for kind in kinds for _ in range(1 if kind.startswith(COSTLY) else 3)]
    return generator.sample(deck, len(deck))


def faults_for(storm: Storm) -> dict[str, Fault]:
    targets = {"worker": Storm.busy_workers, "launcher": Storm.live_launchers}
    found: dict[str, Fault] = {
        f"{number.name} {name}": partial(signal_one, number, among)
        for name, among in targets.items()
        for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)
    }
    found |= {
        "one machine sleeps": partial(sleep, False),
        "every machine sleeps": partial(sleep, True),
        "stop and resume": stop_study,
        "hung trial": hang_trial,
        "lost checkpoint": partial(lose_checkpoints, False),
        "all checkpoints lost": partial(lose_checkpoints, True),
    }
    if storm.launch.objective:
        found["SIGKILL objective"] = partial(signal_one, signal.SIGKILL, Storm.objectives)
    if storm.server:
        found |= {
            "full disk": fill_disk,
            "restart database": partial(stop_database, "fast"),
            "crash database": partial(stop_database, "immediate"),
            "terminate connections": terminate_connections,
        }
    return found
