"""Where an objective runs, as its worker sees it: a socket on which its calls arrive."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hpo.errors import InputError, StudyError
from hpo.learners.base import Job
from hpo.learners.custom.process import POLL_SECONDS, ProcessGroup, Starter


@dataclass(frozen=True)
class Call:
    message: tuple[Any, ...]
    connection: Connection

    def answer(self, value: object = None) -> None:
        with suppress(OSError):  # the next `receive` says why
            self.connection.send(value)


class Host(ABC):
    def __init__(self, job: Job) -> None:
        self.job = job
        self.idle = False
        """Its last trial ended cleanly, so it may have another."""
        self._folder = TemporaryDirectory(prefix="hpo-")  # which no other user can enter
        self.address = str(Path(self._folder.name, "socket"))
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address)
        self._listener.listen()
        self._connections: list[Connection] = []

    def begin(self, job: Job) -> None:
        """Have it ask for the next trial."""
        self.job, self.idle = job, False

    def receive(self, give_up: Callable[[], bool] = lambda: False) -> Call | None:
        """The next call, or None once `give_up()` is true. Those of Optuna's storage are served."""
        while not give_up():
            ready = wait([self._listener, *self._connections, *self._others()], POLL_SECONDS)
            if self._listener in ready:
                self._connections.append(Connection(self._listener.accept()[0].detach()))
            elif connection := next((c for c in self._connections if c in ready), None):
                call = self._read(connection)
                if call and call.message[0] != "optuna":
                    return call
            self._look(quiet=not ready or isinstance(ready[-1], int))
        return None

    def close(self) -> None:
        self._listener.close()
        for each in self._connections:
            each.close()
        self._folder.cleanup()

    @abstractmethod
    def _others(self) -> list[int]:
        """What else to wait on."""

    @abstractmethod
    def _look(self, quiet: bool) -> None:
        """Attend to that. If it is `quiet`, raise the cause of the objective's death, if any."""

    def _read(self, connection: Connection) -> Call | None:
        try:
            call = Call(connection.recv(), connection)
        except (EOFError, OSError):
            self._connections.remove(connection)
            connection.close()
            return None
        if call.message[0] == "optuna":
            assert self.job.row
            _, method, arguments, keywords = call.message
            try:
                call.answer(self.job.row.call(method, *arguments, **keywords))
            except (InputError, StudyError):
                raise
            except Exception as error:
                call.answer(error)
        return call


class ProcessHost(Host):
    """A process of its own, which serves many trials."""

    def __init__(self, job: Job, starter: Callable[[str], Starter]) -> None:
        """`starter` is given the socket's address."""
        super().__init__(job)
        self.group = ProcessGroup(starter(self.address), job.log)

    def begin(self, job: Job) -> None:
        super().begin(job)
        self.group.log = job.log
        self.group.tail.clear()

    def close(self) -> None:
        self.group.stop()
        super().close()

    def _others(self) -> list[int]:
        return self.group.pipes

    def _look(self, quiet: bool) -> None:
        if quiet:
            self.group.read(0)
            if self.group.process.poll() is not None:
                self.group.drain()
                raise self.group.failure("the objective's process")
