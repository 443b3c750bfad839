"""How much longer `launch --workers 1` and `train` take with a busy loop on every core.

python -m benchmarks.busy

Both train the `omniglot` default network, on generated glyphs, and are timed from start to exit.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

import typer

from benchmarks.figures import print_table
from hpo.runtime.machine.threads import allowed_cpus, usable_cores

MOST_RATIO = 3.0
UNSET = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "HPO_STORAGE", "HPO_RUNS"
LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


def commands(epochs: int) -> dict[str, str]:
    shared = "omniglot --device cpu --set data.source=glyphs"
    search = f"--set search.epochs={epochs} --set search.pruner=none --set search.finalists=0"
    return {
        "launch --workers 1": f"launch {shared} --workers 1 --trials 1 {search}",
        "train": f"train {shared} -o model --set training.epochs={epochs}",
    }


def seconds(command: str) -> float:
    environment = {key: value for key, value in os.environ.items() if key not in UNSET}
    with TemporaryDirectory() as folder:
        began = time.perf_counter()
        arguments = [sys.executable, "-m", "hpo", *command.split()]
        ended = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True)
        if ended.returncode:
            raise SystemExit(ended.stderr.decode())
        return time.perf_counter() - began


@contextmanager
def busy_cores() -> Iterator[None]:
    """Each loop has a session of its own, as another program would, and ends if this one does."""
    with ExitStack() as stack:
        for cpu in allowed_cpus():
            loop = subprocess.Popen([sys.executable, "-c", LOOP], start_new_session=True)
            stack.enter_context(loop)
            stack.callback(loop.kill)
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(loop.pid, {cpu})
        yield


def main(epochs: int = 12) -> None:
    cores, rows, ratios = usable_cores(), [], []
    seconds(commands(1)["train"])  # which fills the caches
    for name, command in commands(epochs).items():
        fixed, idle = seconds(f"{command} --threads {cores}"), seconds(command)
        with busy_cores():
            busy = seconds(command)
        ratios.append(busy / idle)
        rows.append((name, *(f"{each:.1f}" for each in (fixed, idle, busy)), f"{ratios[-1]:.2f}"))
    print_table(("Seconds", f"Idle, --threads {cores}", "Idle", "Busy", "Busy / idle"), rows)
    raise typer.Exit(int(max(ratios) > MOST_RATIO))


if __name__ == "__main__":
    typer.run(main)
