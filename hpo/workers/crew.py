"""Starting and ending workers. The supervisor sees local processes and Ray actors alike."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Protocol

from hpo.workers.orders import Farewell, Orders, Post


class Hand(Protocol):
    """One running worker."""

    def farewell(self) -> Farewell | None:
        """How it ended, or None while it runs."""

    def dismiss(self) -> None:
        """Ask it to hand back its trial and leave."""

    def kill(self) -> None: ...


class LocalHand:
    def __init__(self, orders: Orders, post: Post) -> None:
        threads = str(post.seat.threads)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OMP_NUM_THREADS": threads,
            "OPENBLAS_NUM_THREADS": "1",
        }
        # In a session of its own, Ctrl-C reaches only the launcher, which then ends it in order.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hpo.workers.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
            bufsize=0,
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        with suppress(BrokenPipeError):
            self.input.write(pickle.dumps((orders, post)))

    def farewell(self) -> Farewell | None:
        if (status := self.process.poll()) is None:
            return None
        self.input.close()
        with self.output:
            return Farewell(status, self.output.read().decode())

    def dismiss(self) -> None:
        self.input.close()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.output.close()
