"""The storage of an objective's trial. Only the worker reaches the database, so it is asked."""

import errno
import inspect
import os
import threading
from collections.abc import Callable
from copy import copy
from functools import partialmethod
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, cast

from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from hpo.files.disk import is_full
from hpo.storage.objects import Objects, ObjectStorage
from hpo.study.trial import CONSTRAINT, MAX_STEP, Annotation, Report, Stop

Save = Callable[[Path], object]


class Remote(RDBStorage):
    """Every method is run by the worker. What the running trial writes goes as its reports do.

    A copy in another process makes a connection of its own.
    """

    def __init__(self, address: str, running: FrozenTrial | None = None) -> None:
        self.address, self.running = address, running
        self.save: Save | None = None
        self.others: tuple[float, ...] = ()
        """What came with the last report."""
        self.stop: Stop | None = None
        """The worker's answer to it."""
        self._connections: dict[int, tuple[Connection, threading.RLock]] = {}  # by process
        self._newest = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.address, self.running)

    def ask(self, *message: object) -> Any:
        """The worker's answer. First it may hand over a folder, for `save` to fill."""
        try:
            if (pid := os.getpid()) not in self._connections:
                self._connections[pid] = Client(self.address), threading.RLock()
        except OSError:
            raise ConnectionError("The trial has ended, and its study with it.") from None
        connection, turn = self._connections[pid]
        with turn:
            try:
                connection.send(message)
                answer = connection.recv()
            except (EOFError, OSError):
                raise ConnectionError("The trial has been stopped.") from None
            except BaseException:  # such as Ctrl-C, after which answers would be out of step
                self._connections.pop(pid)[0].close()
                raise
            if isinstance(answer, BaseException):
                raise answer
            return self._saving(answer) if isinstance(answer, Path) else answer

    def set_trial_intermediate_value(
        self, trial_id: int, step: int, intermediate_value: float
    ) -> None:
        if not self._is_running(trial_id):
            self._forward("set_trial_intermediate_value", trial_id, step, intermediate_value)
        elif step > MAX_STEP:
            raise ValueError(f"The step is {step}, and must be from 0 to {MAX_STEP:,}.")
        else:
            report = Report(step, intermediate_value, others=self.others)
            self.stop = self.ask("report", report, self.save is not None)

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        if self._is_running(trial_id):
            self.ask("note", Annotation(attributes={str(key): value}))
        else:
            self._forward("set_trial_user_attr", trial_id, key, value)

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        if self.running and self._is_running(trial_id):
            self.running.system_attrs[key] = value = Objects().keep(None, key, value)
            self.ask("note", Annotation(system_attributes={key: value}))
        else:
            self._forward("set_trial_system_attr", trial_id, key, value)

    def get_trial(self, trial_id: int) -> FrozenTrial:
        if not (self.running and self._is_running(trial_id)):
            return cast(FrozenTrial, self._forward("get_trial", trial_id))
        row = copy(self.running)  # a pruner counts on what it has read staying as it was
        for name in (
            "params",
            "distributions",
            "intermediate_values",
            "user_attrs",
            "system_attrs",
        ):
            setattr(row, name, dict(getattr(row, name)))
        return row

    def _get_trials(
        self, study_id: int, states: Any, included_trial_ids: set[int], trial_id_greater_than: int
    ) -> list[FrozenTrial]:
        """For the cache, which lists each unfinished row that it was given. Ours is known here."""
        own = [self.running._trial_id] if self.running and self.running.number >= 0 else []
        others = included_trial_ids - set(own)
        rows = self._forward("_get_trials", study_id, states, others, self._newest)
        self._newest = max([self._newest, *(row._trial_id for row in rows)])
        return [*rows, *map(self.get_trial, own)]

    def _is_running(self, trial_id: int) -> bool:
        return self.running is not None and self.running._trial_id == trial_id

    def _forward(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self.ask("optuna", method, arguments, keywords)

    def _saving(self, folder: Path) -> Any:
        assert self.save
        try:
            self.save(folder)
        except OSError as error:
            return self.ask("saved", OSError(error.errno, error.strerror or str(error)))
        except Exception as error:
            if is_full(folder):  # of which torch, for one, says nothing in its error
                return self.ask("saved", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
            self.ask("saved", OSError(None, f"`save` raised {type(error).__name__}"))
            raise
        return self.ask("saved", None)


for _name, _ in inspect.getmembers(RDBStorage, inspect.isfunction):
    if not (_name.startswith("__") or _name in vars(Remote)):
        setattr(Remote, _name, partialmethod(Remote._forward, _name))


class TrialStorage(ObjectStorage):
    """It has the two classes that Lightning's callback asks of a storage that processes share."""

    with_choices = False  # a sampler compares them with the running trial's

    def __reduce__(self) -> tuple[Any, ...]:
        return TrialStorage, (self._backend, Objects())

    def set_trial_param(self, *arguments: Any, **keywords: Any) -> None:
        """The trial sends the value itself, since an index may stand for an equal choice."""

    def get_trial_system_attrs(self, trial_id: int) -> dict[str, Any]:
        """Another process may have set some. An earlier attempt's constraints are set afresh."""
        stored = self._backend.get_trial_system_attrs(trial_id)
        own = self._backend.get_trial(trial_id).system_attrs
        return {k: v for k, v in stored.items() if k in own or not k.startswith(CONSTRAINT)}
