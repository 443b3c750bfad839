"""The trial that an objective is given: Optuna's, with `seed`, `checkpoint`, `step` and `save=`."""

import errno
import json
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from hpo.files.disk import is_full
from hpo.study.trial import MAX_STEP

PLAIN = bool, int, float, str, type(None)


class Trial(optuna.trial.BaseTrial):
    """Each call is a message to the worker, which alone talks to the database."""

    def __init__(
        self, worker: Connection, number: int, seed: int, checkpoint: Path | None, step: int
    ) -> None:
        self.seed = seed
        """The same for every attempt at this trial."""
        self.checkpoint = checkpoint
        """The folder that `save` last filled, or None on a first start."""
        self.step = step
        """The checkpoint's step, or 0."""
        self._worker, self._number, self._started = worker, number, datetime.now()
        self._last_step = -1
        self._params: dict[str, Any] = {}
        self._distributions: dict[str, BaseDistribution] = {}
        self._user_attrs: dict[str, Any] = {}
        self._should_prune, self._lock, self._pid = False, threading.RLock(), os.getpid()

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self._suggest(name, FloatDistribution(low, high, log, step)))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        return int(self._suggest(name, IntDistribution(low, high, log, step)))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        """A choice that a database cannot hold, such as a tuple or a class, is stored by name."""
        labels = [_label(each) for each in choices]
        if len(set(map(repr, labels))) < len(labels) and not all(type(c) in PLAIN for c in choices):
            labels = [f"{index}: {label}" for index, label in enumerate(labels)]
        distribution = optuna.distributions.CategoricalDistribution(labels)
        return self._suggest(name, distribution, labels, list(choices))

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def report(self, value: float, step: int, save: Callable[[Path], object] | None = None) -> None:
        """`save` is called with an empty folder, and only when a checkpoint is wanted."""
        if not 0 <= (step := int(step)) <= MAX_STEP:
            raise ValueError(f"The step is {step}, and must be from 0 to {MAX_STEP:,}.")
        if step <= self._last_step:
            message = f"Step {step} is not after step {self._last_step}, and is ignored."
            warnings.warn(message, stacklevel=2)
            return
        with self._lock:
            self._last_step = step
            reply = self._ask("report", step, float(value), save is not None)
            while save and isinstance(reply, Path):
                try:
                    save(reply)
                except OSError as error:
                    reply = self._ask("saved", OSError(error.errno, error.strerror or str(error)))
                except Exception:
                    if not is_full(reply):  # of which torch, for one, says nothing in its error
                        raise
                    reply = self._ask("saved", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
                else:
                    reply = self._ask("saved", None)
            self._should_prune = reply

    def should_prune(self) -> bool:
        return self._should_prune

    def set_user_attr(self, key: str, value: Any) -> None:
        self._user_attrs[key] = value
        self._ask("attribute", str(key), json.loads(json.dumps(value, default=_as_json)))

    def set_system_attr(self, key: str, value: Any) -> None:
        """Optuna's integrations leave notes here, which are kept with the user's."""
        self.set_user_attr(key, value)

    def set_constraint(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError("hpo has no constraints: return a worse value, or raise.")

    @property
    def study(self) -> optuna.Study:
        """A copy of the study as it is now. Of changes to it, only `stop` has an effect."""
        name, direction, trials = self._ask("study")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(study_name=name, direction=direction)
        study.add_trials(trials)
        study.stop = lambda: self._ask("stop")  # type: ignore[method-assign]
        return study

    @property
    def number(self) -> int:
        return self._number

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return dict(self._distributions)

    @property
    def user_attrs(self) -> dict[str, Any]:
        return dict(self._user_attrs)

    @property
    def datetime_start(self) -> datetime:
        return self._started

    def _suggest(
        self,
        name: str,
        distribution: BaseDistribution,
        labels: Sequence[Any] = (),
        choices: Sequence[Any] = (),
    ) -> Any:
        with self._lock:
            if name not in self._params:
                value = self._ask("suggest", name, distribution)
                self._params[name] = choices[labels.index(value)] if labels else value
                self._distributions[name] = distribution
            return self._params[name]

    def _ask(self, *message: object) -> Any:
        if os.getpid() != self._pid:
            raise RuntimeError("A trial can be used only in the process that it was given to.")
        with self._lock:
            self._worker.send(message)
            return self._worker.recv()


def _label(choice: Any) -> Any:
    choice = choice.item() if isinstance(choice, np.generic) else choice
    if type(choice) in PLAIN:
        return choice
    text = getattr(choice, "__name__", None) or str(choice)
    return type(choice).__name__ if " at 0x" in text else text


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
