"""The process in which a worker's objective runs, one trial after another."""

import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Sized
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import optuna

from hpo.learners.custom.source import LOADING, Objective
from hpo.learners.custom.trial import Trial
from hpo.learners.interpreter import restore_python_path


class Stopped(BaseException):
    """Raised by SIGTERM, so that the objective's `finally` blocks run."""


def main() -> None:
    def stop(*_: object) -> None:
        raise Stopped

    restore_python_path()
    faulthandler.enable()
    worker = Connection(int(sys.argv[1]))
    os.set_inheritable(worker.fileno(), False)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    signal.signal(signal.SIGTERM, stop)
    with suppress(Stopped, EOFError, ConnectionError):
        try:
            os.environ[LOADING] = "1"
            objective = worker.recv().load()
            del os.environ[LOADING]
        except (Exception, SystemExit) as error:
            worker.send(("raised", *_explained(error)))
            return
        worker.send(("loaded", callable(objective)))
        while True:
            ended = _run(objective, Trial(worker, *worker.recv()))
            worker.send(ended)
    worker.send(("terminated",))


def _run(objective: Objective, trial: Trial) -> tuple[Any, ...]:
    try:
        value = objective(trial)
    except optuna.TrialPruned:
        return "pruned", _has_children()
    except (Exception, SystemExit) as error:
        return "raised", *_explained(error)
    with suppress(TypeError, ValueError):  # an array with no dimensions has no length
        if isinstance(value, Sized) and not isinstance(value, str | dict) and len(value):
            if len(value) > 1:
                return "several", len(value)
            (value,) = value  # type: ignore[misc]
    try:
        return "returned", float(value)
    except (TypeError, ValueError, OverflowError):
        return "no number", repr(value)[:100]


def _explained(error: BaseException) -> tuple[str, str]:
    """The error's line, and its traceback from the user's first frame."""
    trace, ours = error.__traceback__, (str(Path(__file__).parent), "<frozen ")
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    line = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(": ")
    return line[:300], "".join(traceback.format_exception(type(error), error, trace)).rstrip()


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    with suppress(ConnectionError):
        main()
