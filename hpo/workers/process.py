"""A worker as a child process: `python -m hpo.workers.process`.

Its orders arrive on standard input, and the end of that input tells it to leave. So it leaves
alike when its launcher asks and when its launcher is killed. Its last words go to standard output.
"""

import os
import pickle
import select
import signal
import sys
import threading
import time
from contextlib import suppress

from hpo.errors import StudyError
from hpo.storage.catalogue import read_ledger
from hpo.storage.database import Database
from hpo.workers.loop import work
from hpo.workers.orders import Orders, Post

LEAVE_SECONDS = 5.0  # to finish the step in hand and write a checkpoint
HAND_BACK_SECONDS = 2.0


def main() -> None:
    last_words = os.dup(1)
    os.dup2(2, 1)
    # Python runs signal handlers only between steps, which may be long; this pipe is told at once.
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        orders, post = pickle.load(sys.stdin.buffer)  # from the launcher, never from a file
    except (EOFError, pickle.UnpicklingError):
        return
    leave = threading.Event()
    threading.Thread(target=_watch, args=(signalled, leave, orders, post), daemon=True).start()
    farewell = work(orders, post, leave)
    with suppress(BrokenPipeError):
        os.write(last_words, farewell.message.encode())
    os._exit(farewell.status)  # tearing torch down would take a second


def _watch(signalled: int, leave: threading.Event, orders: Orders, post: Post) -> None:
    select.select([0, signalled], [], [])
    leave.set()
    time.sleep(LEAVE_SECONDS)
    # The worker is stuck in a long step, or on the database.
    threading.Timer(HAND_BACK_SECONDS, os._exit, [0]).start()
    with suppress(StudyError):
        read_ledger(Database(orders.address), orders.name).hand_back(post.id)
    os._exit(0)


if __name__ == "__main__":
    main()
