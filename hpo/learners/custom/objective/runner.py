"""Running an objective as `Study.optimize` would, on the trials that a worker hands out."""

import faulthandler
import math
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import optuna
import psutil
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from hpo.errors import InputError
from hpo.learners.custom.objective.source import LOADING, Objective, Source
from hpo.learners.custom.objective.storage import Remote, TrialStorage
from hpo.learners.custom.objective.trial import Start, Trial, listed
from hpo.learners.interpreter import restore_python_path
from hpo.storage.objects import Objects


class Stopped(BaseException):
    """Raised by a signal, so that the objective's `finally` blocks run."""


@dataclass(frozen=True)
class Options:
    """As Optuna takes them. With no `catch`, every exception only fails its trial."""

    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    catch: tuple[type[BaseException], ...] | None = None


@dataclass
class Ending:
    """How the objective ended. A failure has its `detail`."""

    state: TrialState
    values: tuple[float, ...] = ()
    detail: str = ""
    traceback: str = ""
    refused: bool = False
    """The fault is in the input, and no other trial would fare better."""
    uncaught: bytes | None = None
    """The pickle of an exception that `catch` does not name."""
    stops_study: bool = False
    can_save: bool = False
    has_children: bool = False
    objects: bytes = b""


class Runner:
    def __init__(
        self, address: str, objective: Objective, options: Options, objects: Objects | None = None
    ) -> None:
        """With no `objects` to keep them in, each trial's are sent along with its ending."""
        self.remote, self.objective, self.options = Remote(address), objective, options
        self.storage, self.sends = TrialStorage(self.remote, objects or Objects()), not objects
        self.uncaught: BaseException | None = None
        self._study: optuna.Study | None = None

    def run_next(self) -> None:
        remote, options = self.remote, self.options
        start: Start = remote.ask("next")
        sampler = options.sampler or start.suggestions
        study = self._study = self._study or optuna.Study(
            start.study, self.storage, sampler, options.pruner or NopPruner()
        )
        study.sampler, study._stop_flag, study._thread_local.in_optimize_loop = sampler, False, True
        study._thread_local.cached_all_trials = remote.save = remote.stop = None
        remote.running = start.row
        try:
            ending = self._ending(lambda: _returned(self.objective(Trial(study, start))))
            if remote.stop != "paused" or ending.state != TrialState.PRUNED:
                ending = self._ending(lambda: _told(study, start, ending))
        finally:
            remote.running = None
        ending.stops_study, ending.can_save = study._stop_flag, remote.save is not None
        if self.sends:
            made, self.storage.objects = self.storage.objects, Objects()
            ending.objects = _pickled(made)
            ending.has_children = ending.state == TrialState.PRUNED and _has_children()
        with suppress(Exception):  # a last `save` may need what the objective has since let go
            remote.ask("ended", ending)

    def _ending(self, work: Callable[[], Ending]) -> Ending:
        try:
            return work()
        except optuna.TrialPruned:
            return Ending(TrialState.PRUNED)
        except InputError as error:
            return Ending(TrialState.FAIL, detail=str(error), refused=True)
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and not self.sends:
                raise  # it is the caller's own exit, such as Lightning's on Ctrl-C
            line, trace = _explained(error)
            ending = Ending(TrialState.FAIL, (), f"the objective raised {line}", trace)
            if self.options.catch is not None and not isinstance(error, self.options.catch):
                self.uncaught, ending.uncaught = error, _pickled(error)
            return ending


def serve(
    address: str, load: Callable[[Remote], tuple[Objective, Options]], flush: Callable[[], None]
) -> None:
    """Be the process in which one worker's trials run, until it is ended."""

    def stop(*_: object) -> None:
        raise Stopped

    faulthandler.enable(2)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    signal.signal(signal.SIGTERM, stop)
    with suppress(ConnectionError):
        try:
            runner = Runner(address, *load(Remote(address)))
            while True:
                runner.run_next()
                flush()
        except Stopped:
            flush()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)


def _load(remote: Remote) -> tuple[Objective, Options]:
    source: Source
    source, options, reseed = remote.ask("load")
    try:
        os.environ[LOADING] = "1"
        objective = source.load()
        del os.environ[LOADING]
        options = cloudpickle.loads(options)
    except (Exception, SystemExit) as error:
        remote.ask("refuse", "Loading {} raised {}\n{}".format(source.label, *_explained(error)))
        raise
    if not callable(objective):
        remote.ask("refuse", f"{source.label} is not a function: name one that is.")
    if reseed and options.sampler:
        options.sampler.reseed_rng()
    return objective, options


def _returned(value: Any) -> Ending:
    try:
        values = tuple(map(float, listed(value)))
    except (TypeError, ValueError, OverflowError):
        detail = f"the objective returned {repr(value)[:100]}, which is not a number"
        return Ending(TrialState.FAIL, detail=detail)
    return Ending(TrialState.FAIL if any(map(math.isnan, values)) else TrialState.COMPLETE, values)


def _told(study: optuna.Study, start: Start, ending: Ending) -> Ending:
    """Tell the sampler, as Optuna's `tell` does."""
    row, values = start.row, list(ending.values) or None
    if ending.state == TrialState.PRUNED and row.last_step is not None:
        values = [row.intermediate_values[row.last_step]]
    if values and (len(values) != len(study.directions) or any(map(math.isnan, values))):
        if ending.state == TrialState.COMPLETE:
            return ending  # which the worker refuses
        values = None
    study._thread_local.cached_all_trials = None
    study.sampler.after_trial(optuna.pruners._filter_study(study, row), row, ending.state, values)
    return ending


def _explained(error: BaseException) -> tuple[str, str]:
    """The error's line, and its traceback from the user's first frame."""
    trace, ours = error.__traceback__, (str(Path(__file__).parent), "<frozen ")
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    line = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(": ")
    return line[:300], "".join(traceback.format_exception(type(error), error, trace)).rstrip()


def _pickled(value: object) -> bytes:
    with suppress(Exception):  # then its stored form must do
        return bytes(cloudpickle.dumps(value))
    return b""


def _has_children() -> bool:
    return bool(psutil.Process().children())


def main() -> None:
    restore_python_path()
    serve(sys.argv[1], _load, lambda: None)
