"""A worker as a child process: `python -m hpo.runtime.worker.process`.

Its config arrives on standard input, and the end of that input tells it to leave. So it leaves
alike when its launcher asks and when its launcher is killed. It writes why it ended to its output.
"""

import gc
import os
import pickle
import select
import signal
import sys
import threading
import time
from contextlib import suppress

from hpo.errors import StudyError
from hpo.learners.interpreter import restore_python_path
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.worker.config import WorkerConfig, WorkerSlot
from hpo.runtime.worker.loop import work
from hpo.storage.database import Database
from hpo.storage.registry import read_study

LEAVE_SECONDS = 5.0  # to finish the step in hand and write a checkpoint
RELEASE_SECONDS = 2.0


def main() -> None:
    restore_python_path()
    gc.set_threshold(50_000)  # or collections take a tenth of torch's import
    output = os.dup(1)
    os.dup2(2, 1)
    # Python runs signal handlers only between steps, which may be long; this pipe is told at once.
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        config, slot = pickle.load(sys.stdin.buffer)  # from the launcher, never from a file
    except (EOFError, pickle.UnpicklingError):
        return
    leave = threading.Event()
    threading.Thread(target=_watch, args=(signalled, leave, config, slot), daemon=True).start()
    ended = work(config, slot, leave)
    with suppress(BrokenPipeError):
        os.write(output, ended.message.encode())
    os._exit(ended.status)  # tearing torch down would take a second


def _watch(signalled: int, leave: threading.Event, config: WorkerConfig, slot: WorkerSlot) -> None:
    select.select([0, signalled], [], [])
    leave.set()
    time.sleep(LEAVE_SECONDS)
    # The worker is stuck in a long step, or on the database.
    threading.Timer(RELEASE_SECONDS, os._exit, [0]).start()
    with suppress(StudyError):
        Coordinator(read_study(Database(config.url), config.study)).release(slot.id)
    os._exit(0)


if __name__ == "__main__":
    main()
