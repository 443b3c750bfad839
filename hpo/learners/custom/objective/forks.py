"""Copies of the caller's process, in which a function runs beside others or can be killed.

Each worker has a template, forked from the caller's own thread before any of ours starts. The
template forks the process that runs trials, and another after a crash.
"""

import gc
import io
import os
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any

import psutil
from threadpoolctl import ThreadpoolController, threadpool_limits

from hpo.learners.custom.objective.runner import Options, serve
from hpo.learners.custom.objective.source import Objective
from hpo.learners.custom.process import Process, Starter

HARMLESS_THREADS = "ZMQbg", "jemalloc"  # a notebook's sockets, and Arrow's allocator
POOLS = "concurrent.futures", "multiprocessing", "joblib"
OMP_PAUSE_SOFT = 1


def obstacle() -> str | None:
    """Why a copy of this process could hang or go wrong, if it could."""
    if sys.platform != "linux":
        return "this system cannot fork safely"
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return "CUDA has started"
    workers = (getattr(each, "_target", None) or type(each) for each in threading.enumerate())
    pooled = any(str(getattr(each, "__module__", "")).startswith(POOLS) for each in workers)
    if pooled or any(each._call_queue for each in _instances(ProcessPoolExecutor)):
        return "a pool of threads or processes is open"
    # GNU's OpenMP can be told to end its threads, and OpenBLAS does so for any fork.
    for each in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        with suppress(AttributeError):
            each.dynlib.omp_pause_resource_all(OMP_PAUSE_SOFT)
    os.waitpid(_fork(lambda: None), 0)
    for _ in range(20):  # those threads may take a moment to go
        if _native_threads() <= 0:
            return None
        threading.Event().wait(0.01)
    return "a library such as CUDA, JAX or TensorFlow has started threads"


class Template:
    """It serves as the `Process` that it last forked."""

    def __init__(self, objective: Objective, options: Options, files: Sequence[IO[Any]]) -> None:
        self._orders, theirs = Pipe()
        self.pid, self.returncode = 0, None

        def wait_for_orders() -> None:
            self._orders.close()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            with suppress(EOFError, OSError):
                while order := theirs.recv():
                    theirs.send(pid := _fork(partial(_host, objective, options, files, *order)))
                    theirs.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

        with theirs:
            self._template = _fork(wait_for_orders)

    def starter(self, address: str, variables: Mapping[str, str], reseed: bool) -> Starter:
        def start(group: int) -> tuple[Process, Sequence[IO[bytes]]]:
            self._orders.send((address, variables, reseed, group))
            self.pid, self.returncode = self._orders.recv(), None
            return self, ()

        return start

    def poll(self) -> int | None:
        return self.wait() if self.returncode is not None or self._orders.poll() else None

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not self._orders.poll(timeout):
                raise subprocess.TimeoutExpired("the objective", timeout or 0)
            self.returncode = self._orders.recv()
        return int(self.returncode)

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self._orders.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._template, signal.SIGKILL)
            os.waitpid(self._template, 0)


@contextmanager
def templates(objective: Objective, options: Options, count: int) -> Iterator[list[Template]]:
    # What the caller has written must not be written again by each copy, nor a copy's be lost.
    _flush(files := _instances(io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom))
    made: list[Template] = []
    try:
        made.extend(Template(objective, options, files) for _ in range(count))
        yield made
    finally:
        for each in made:
            each.close()


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For libraries that are loaded already, and so have read their variables."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(threadpool_limits(count))
        yield


def _host(
    objective: Objective,
    options: Options,
    files: Sequence[IO[Any]],
    address: str,
    variables: Mapping[str, str],
    reseed: bool,
    group: int,
) -> None:
    os.setpgid(0, group)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ.update(variables)
    for file in psutil.Process().open_files():
        if file.mode == "r":  # copies share a file's position, and would read each other's bytes
            with suppress(OSError):
                os.lseek(own := os.open(file.path, os.O_RDONLY), file.position, os.SEEK_SET)
                os.dup2(own, file.fd, inheritable=False)
                os.close(own)
    if reseed and options.sampler:
        options.sampler.reseed_rng()
    with limited_threads(int(variables["OMP_NUM_THREADS"])):
        serve(address, lambda _: (objective, options), partial(_flush, files))


def _fork(child: Callable[[], None]) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about threads
        pid = os.fork()
    if pid:
        return pid
    try:
        child()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _native_threads() -> int:
    """How many threads Python did not start."""
    count = -len(sys._current_frames())
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            count += not file.read_text(errors="replace").startswith(HARMLESS_THREADS)
    return count


def _instances(*kinds: type) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def _flush(files: Sequence[IO[Any]]) -> None:
    for file in (sys.stdout, sys.stderr, *files):
        with suppress(OSError, ValueError, AttributeError):
            file.flush()
