"""The workers of one launcher. The supervisor sees processes, threads and Ray actors alike."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from hpo.learners.base import Learner, Resources
from hpo.learners.custom.objective.caller import in_thread
from hpo.learners.interpreter import python_path
from hpo.runtime.machine.placement import free_resources
from hpo.runtime.worker.config import Timing, WorkerConfig, WorkerExit, WorkerSlot
from hpo.runtime.worker.loop import work

KILL_SECONDS = 2.0


class WorkerHandle(Protocol):
    """One running worker."""

    def poll(self) -> WorkerExit | None:
        """How it ended, or None while it runs."""

    def request_stop(self) -> None:
        """Ask it to release its trial and leave."""

    def kill(self) -> None: ...


class ProcessWorker:
    def __init__(self, config: WorkerConfig, slot: WorkerSlot) -> None:
        threads = str(slot.resources.threads)
        environment = os.environ | {
            **python_path(),
            "OMP_NUM_THREADS": threads,
            "MKL_NUM_THREADS": threads,  # which torch prefers
            "OPENBLAS_NUM_THREADS": "1",
        }
        # In a session of its own, Ctrl-C reaches only the launcher, which then ends it in order.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hpo.runtime.worker.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
            bufsize=0,
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        with suppress(BrokenPipeError):
            self.input.write(pickle.dumps((config, slot)))

    def poll(self) -> WorkerExit | None:
        if (status := self.process.poll()) is None:
            return None
        self.input.close()
        with self.output:
            return WorkerExit(status, self.output.read().decode())

    def request_stop(self) -> None:
        self.input.close()

    def kill(self) -> None:
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver cannot die yet
            self.process.wait(KILL_SECONDS)
        self.input.close()
        self.output.close()


class ThreadWorker:
    """For an objective that is tied to its caller's process. Its trials may still run elsewhere."""

    def __init__(self, config: WorkerConfig, slot: WorkerSlot) -> None:
        self.leave, own = threading.Event(), replace(config, learner=copy(config.learner))
        self.ended = in_thread(lambda: work(replace(own, is_guest=True), slot, self.leave))

    def poll(self) -> WorkerExit | None:
        return self.ended.result() if self.ended.done() else None

    def request_stop(self) -> None:
        self.leave.set()

    kill = request_stop


@dataclass(frozen=True)
class WorkerPool:
    learner: Learner
    resources: Sequence[Resources]
    """One entry for each worker."""
    runs: Path
    start: Callable[[WorkerConfig, WorkerSlot], WorkerHandle] = ProcessWorker
    timing: Timing = field(default_factory=Timing)

    def fingerprint(self) -> str:
        """The learner's fingerprint. This prepares the data, once, before any worker needs it."""
        local = self.start is ProcessWorker
        return self.learner.fingerprint(free_resources(self.resources[0]) if local else None)
