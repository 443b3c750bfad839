"""The thread that called `optimize`. It runs a function, and the callbacks, for the workers."""

import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from typing import Any, TypeVar

from hpo.learners.base import Job, LostError
from hpo.learners.custom.objective.host import Host
from hpo.learners.custom.objective.runner import Options, Runner, Stopped
from hpo.learners.custom.objective.source import Objective
from hpo.storage.objects import Objects

STOP_SIGNAL = signal.SIGURG  # which is ignored by default, and which trainers do not use

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """`work` in a thread that does not keep the program from ending."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Caller:
    def __init__(self) -> None:
        self.objects, self.interrupt = Objects(), threading.Event()
        self.on_trial: Callable[[str], None] | None = None
        """Runs the callbacks, given the launch's id."""
        self._tasks = queue.SimpleQueue[tuple[Callable[[], object], Future[None]] | None]()
        self._stoppable: Future[None] | None = None
        self._stopping: Future[None] | None = None
        self._is_main = threading.current_thread() is threading.main_thread()
        self._lock = threading.Lock()

    def serve(self, work: Callable[[], T]) -> T:
        """Run `work` in the background, and here its tasks. One that raises interrupts `work`."""
        running, done = in_thread(work), Future[None]()
        running.add_done_callback(lambda _: self._tasks.put(None))
        try:
            with self._signalled():
                while item := self._tasks.get():
                    task, done = item
                    with suppress(Stopped):
                        self._stoppable = done
                        if self._stopping is not done:
                            task()
                        self._stoppable = None
                    done.set_result(None)
        finally:
            with self._lock:
                self.interrupt.set()
            done.cancel()
            while not self._tasks.empty():
                if item := self._tasks.get():
                    item[1].cancel()
            running.exception()
        return running.result()

    def submit(self, task: Callable[[], object]) -> Future[None]:
        """Its future is cancelled if the caller has left."""
        done = Future[None]()
        with self._lock:
            if self.interrupt.is_set():
                done.cancel()
            else:
                self._tasks.put((task, done))
        return done

    def stop(self, task: Future[None]) -> None:
        """Raise `Stopped` in the task, as Ctrl-C would raise its own, and wait for its end."""
        self._stopping = task
        if self._is_main and not task.done():
            signal.pthread_kill(threading.main_thread().ident or 0, STOP_SIGNAL)
        wait_for(task)

    @contextmanager
    def _signalled(self) -> Iterator[None]:
        def handle(*_: Any) -> None:
            if self._stoppable and self._stoppable is self._stopping:
                self._stoppable = None
                raise Stopped

        before = signal.signal(STOP_SIGNAL, handle) if self._is_main else None
        try:
            yield
        finally:
            if self._is_main:
                signal.signal(STOP_SIGNAL, before or signal.SIG_DFL)


def wait_for(task: Future[None]) -> None:
    ended = threading.Event()
    task.add_done_callback(lambda _: ended.set())
    ended.wait()


class CallerHost(Host):
    """The caller's own thread, where a function sees all that was set and may change it."""

    def __init__(self, job: Job, caller: Caller, objective: Objective, options: Options) -> None:
        super().__init__(job)
        self.caller, self.runner = caller, Runner(self.address, objective, options, caller.objects)
        self._task: Future[None] | None = None
        (self._woken, self._wake), self._wakes = os.pipe(), 0

    def begin(self, job: Job) -> None:
        super().begin(job)
        self._task = self.caller.submit(self._run)

    def serve_during(self, task: Future[None]) -> None:
        """A callback may use a trial that the objective has kept."""
        task.add_done_callback(lambda _: os.write(self._wake, b"."))
        woken = self._wakes
        self.receive(lambda: self._wakes > woken)

    def close(self) -> None:
        super().close()
        if self._task and not self.idle:
            self.caller.stop(self._task)
        os.close(self._woken)
        os.close(self._wake)

    def _run(self) -> None:
        with suppress(ConnectionError):  # the worker has given the trial up
            self.runner.run_next()

    def _others(self) -> list[int]:
        return [self._woken]

    def _look(self, quiet: bool) -> None:
        if quiet and wait([self._woken], 0):
            self._wakes += len(os.read(self._woken, 1))
        if not self.idle and self._task and self._task.cancelled():
            raise LostError("its caller was interrupted")
