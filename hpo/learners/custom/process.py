"""A user's code in a process group of its own, which never outlives the worker."""

import os
import re
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO, Any, Protocol, cast

import psutil

from hpo.learners.base import LostError, TrialError

POLL_SECONDS = 0.05
STOP_SECONDS = 1.0  # between SIGTERM and SIGKILL
TAIL_LINES, MAX_LINE = 25, 2**16

# The group's leader. Only the worker holds its input, which so ends however the worker dies.
GUARD = "/bin/sh", "-c", "trap '' TERM INT; read -r _; kill -s KILL 0"


class Process(Protocol):
    """As `subprocess.Popen` has it."""

    pid: int
    returncode: Any

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def kill(self) -> None: ...


Starter = Callable[[int], tuple[Process, Sequence[IO[bytes]]]]
"""Starts a process in the group of that id. With it come its output and errors, if piped."""


def program(arguments: Sequence[str], variables: Mapping[str, str], folder: Path | None) -> Starter:
    def start(group: int) -> tuple[Process, Sequence[IO[bytes]]]:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=variables,
            process_group=group,
        )
        assert process.stdout and process.stderr
        return process, (process.stdout, process.stderr)

    return start


class ProcessGroup:
    def __init__(self, start: Starter, log: Callable[[str], None]) -> None:
        self.log, self.tail = log, deque[str](maxlen=TAIL_LINES)
        self.guard = subprocess.Popen(
            GUARD, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
        )
        try:
            self.process, self._pipes = start(self.guard.pid)
        except BaseException:
            self.guard.communicate()
            raise
        self._partial = {pipe.fileno(): b"" for pipe in self._pipes}
        self._stdout = next(iter(self._partial), -1)

    @property
    def pipes(self) -> list[int]:
        """Those that are still open."""
        return list(self._partial)

    def read(self, seconds: float) -> list[str]:
        """Wait for output or the end. All goes to the log, and standard output is also returned."""
        if not self._partial:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            return []
        ready = cast(list[int], wait(self.pipes, seconds))
        lines = {each: self._lines(each, os.read(each, MAX_LINE)) for each in ready}
        return lines.get(self._stdout, [])

    def drain(self) -> list[str]:
        """What has been written by now. A pipe holds no more than one read takes."""
        lines = self.read(0) + self.read(0)
        if self.process.poll() is not None:  # a child may hold the pipe, with a last line unended
            ends = {each: self._lines(each, b"\n") for each in list(self._partial)}
            lines += ends.get(self._stdout, [])
        return lines

    def failure(self, what: str) -> Exception:
        """Why the process ended. SIGKILL and SIGTERM come from the machine, not from the code."""
        status, tail = self.process.wait(), "\n".join(self.tail)
        cause = f"{what} exited with status {status}"
        if status < 0:
            cause = f"{what} was killed by signal {-status} ({signal.strsignal(-status)})"
        # A shell passes on its child's signal as 128 more than its number.
        from_outside = {-status, status - 128} & {signal.SIGKILL, signal.SIGTERM}
        return LostError(cause) if from_outside else TrialError("error", cause, tail)

    def stop(self) -> None:
        """End the whole group, and any descendant that has left it."""
        descendants = []
        if self.process.poll() is None:
            with suppress(psutil.Error):
                descendants = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.guard.pid, signal.SIGTERM)
            deadline = time.monotonic() + STOP_SECONDS
            while self.process.poll() is None and time.monotonic() < deadline:
                self.read(POLL_SECONDS / 5)
        with suppress(ProcessLookupError):
            os.killpg(self.guard.pid, signal.SIGKILL)
        self.process.kill()
        for each in descendants:
            with suppress(psutil.Error):
                each.kill()
        self.drain()
        self._partial = {}
        for pipe in self._pipes:
            pipe.close()
        self.process.wait()
        self.guard.communicate()

    def _lines(self, pipe: int, chunk: bytes) -> list[str]:
        *whole, rest = re.split(rb"[\r\n]", self._partial.pop(pipe) + chunk)
        if chunk and len(rest) < MAX_LINE:
            self._partial[pipe] = rest
        else:
            whole.append(rest)
            self._partial |= {pipe: b""} if chunk else {}
        lines = [line.decode(errors="replace") for line in whole if line.strip()]
        if lines:
            self.tail.extend(line[:500] for line in lines)
            self.log("\n".join(lines))
        return lines
