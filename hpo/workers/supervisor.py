"""Keeping a crew of workers going until the study is done, the time is up, or it cannot go on."""

import signal
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from hpo.errors import StudyError
from hpo.search.agenda import Agenda
from hpo.search.trial import Trial
from hpo.storage.ledger import Ledger
from hpo.workers.crew import Hand
from hpo.workers.learner import Seat
from hpo.workers.orders import Farewell, Orders, Post
from hpo.workers.runs import RunFolder
from oneshot.errors import InputError

POLL_SECONDS = 0.5
DISMISS_SECONDS = 8.0
MAX_FRUITLESS_DEATHS = 20  # for each seat, with no trial finishing in between

Ending = Literal["done", "timeout", "stopped", "interrupted"]


@dataclass(frozen=True)
class Progress:
    agenda: Agenda
    workers: int
    seconds_left: float | None


def seconds_per_epoch(agenda: Agenda) -> float | None:
    rows = [*agenda.trials, *agenda.reruns]
    timed = [trial for trial in rows if trial.state != "FAIL" and trial.epochs]
    return sum(t.seconds for t in timed) / sum(t.epochs for t in timed) if timed else None


def hopeless(fresh: Sequence[Trial], over: bool) -> Trial | None:
    """The last of a run of failures that shows that going on would only use up the target."""
    failed = [trial.stop in ("given up", "too large") for trial in fresh]
    crashing = len(fresh) >= 3 and all(trial.stop == "given up" for trial in fresh[-3:])
    nothing_works = bool(fresh) and all(failed) and (over or len(fresh) >= 5)
    return fresh[-1] if crashing or nothing_works else None


class Supervisor:
    def __init__(
        self,
        ledger: Ledger,
        orders: Orders,
        seats: Sequence[Seat],
        start: Callable[[Orders, Post], Hand],
        interrupt: threading.Event,
    ) -> None:
        self.ledger, self.orders, self.seats = ledger, orders, seats
        self.start, self.interrupt = start, interrupt
        self.hands: dict[Post, Hand] = {}
        self.deaths = 0

    def run(self, timeout: float | None, watch: Callable[[Progress], None]) -> Ending:
        self.ledger.database.give_up = self.interrupt.is_set
        try:
            return self._supervise(timeout, watch)
        except StudyError:
            if self.interrupt.is_set():
                return "interrupted"
            raise
        finally:
            self.ledger.database.give_up = lambda: True
            self._dismiss()

    def _supervise(self, timeout: float | None, watch: Callable[[Progress], None]) -> Ending:
        began, earlier = time.monotonic(), {trial.number for trial in self.ledger.agenda().finished}
        fresh: list[Trial] = []
        while not self.interrupt.is_set():
            agenda = self.ledger.agenda()
            if new := [trial for trial in agenda.finished if trial.number not in earlier]:
                earlier.update(trial.number for trial in new)
                fresh, self.deaths = fresh + new, 0
            workers = max(len(self.seats), len(self.ledger.workers()))
            pace = seconds_per_epoch(agenda)
            search, finals = (epochs * (pace or 0) / workers for epochs in agenda.epochs_left())
            left = timeout - (time.monotonic() - began) if timeout else float("inf")
            watch(Progress(agenda, workers, min(left, search + finals) if pace else None))
            if last := hopeless(fresh, agenda.search_over and len(fresh) == len(agenda.finished)):
                raise StudyError(
                    f"Trials keep failing. Trial {last.number} was {last.stop} ({last.detail}): "
                    f"see the logs in {self._folder().path}."
                )
            if agenda.done:
                self._folder().prune(agenda)
                return "timeout" if len(agenda.finished) < agenda.target else "done"
            if self.ledger.control.stops != self.orders.stops:
                return "stopped"
            if left <= 0:
                return "timeout"
            # The finalists get the time that they need, with a margin, but at most half of it.
            reserve = min(1.25 * finals + 2 * self.orders.timing.beat, (timeout or 0) / 2)
            has_yardstick = any(trial.ordinal == 0 for trial in agenda.finished)
            if finals and left <= reserve and has_yardstick and not agenda.search_over:
                self.ledger.steer(lambda control, _: control.model_copy(update={"closed": True}))
            self._replace_leavers()
            self.interrupt.wait(POLL_SECONDS)
        return "interrupted"

    def _replace_leavers(self) -> None:
        vacant = set(range(len(self.seats))) - {post.slot for post in self.hands}
        for slot in sorted(vacant):
            post = Post(uuid.uuid4().hex, slot, self.seats[slot])
            self.hands[post] = self.start(self.orders, post)
        for post, hand in list(self.hands.items()):
            if farewell := hand.farewell():
                del self.hands[post]
                self._mourn(post, farewell)

    def _mourn(self, post: Post, farewell: Farewell) -> None:
        if farewell.message:
            raise (InputError if farewell.status == 2 else StudyError)(farewell.message)
        if farewell.status == 0:
            return
        if farewell.status < 0:
            cause = f"its worker was killed by {signal.Signals(-farewell.status).name}"
        else:
            cause = f"its worker exited with status {farewell.status}"
        self.ledger.bury(post.id, cause)
        self.deaths += 1
        if self.deaths > MAX_FRUITLESS_DEATHS * len(self.seats):
            raise StudyError(f"Workers keep dying ({cause}): run `hpo doctor` on this machine.")

    def _dismiss(self) -> None:
        for hand in self.hands.values():
            hand.dismiss()
        deadline, remaining = time.monotonic() + DISMISS_SECONDS, dict(self.hands)
        unclean = []
        while remaining and time.monotonic() < deadline:
            time.sleep(0.05)
            for post, hand in list(remaining.items()):
                if farewell := hand.farewell():
                    del remaining[post]
                    unclean += [post] if farewell.status < 0 else []
        for hand in remaining.values():
            hand.kill()
        with suppress(StudyError):
            for post in [*unclean, *remaining]:
                self.ledger.hand_back(post.id)

    def _folder(self) -> RunFolder:
        return RunFolder(self.orders.runs, self.ledger.name, self.ledger.definition)
