"""What a training reports at each validation, and the rule that ends it."""

from dataclasses import dataclass
from typing import Literal

from oneshot.config.schema import Training

Stop = Literal["budget", "patience", "diverged"]

WORST_ERROR = 1.0


@dataclass(frozen=True)
class Result:
    epoch: int
    error: float
    """The one-shot error on the validation alphabets after this epoch."""
    best_error: float
    best_epoch: int
    cost: int
    """MACs × training images so far."""
    stop: Stop | None = None
    """Why the training ends here, if it does."""


class History:
    """Where a training stands, by its results so far."""

    history: list[Result]

    @property
    def last(self) -> Result | None:
        return self.history[-1] if self.history else None

    @property
    def finished(self) -> bool:
        return self.last is not None and self.last.stop is not None

    def record(self, rule: Training, epoch: int, error: float, cost: int) -> Result:
        self.history.append(next_result(rule, self.last, epoch, error, cost))
        return self.history[-1]

    def record_divergence(self, epoch: int, cost: int) -> Result:
        best = (self.last.best_error, self.last.best_epoch) if self.last else (WORST_ERROR, 0)
        self.history.append(Result(epoch, WORST_ERROR, *best, cost, "diverged"))
        return self.history[-1]


def next_result(rule: Training, last: Result | None, epoch: int, error: float, cost: int) -> Result:
    """The result that follows `last`. Only a strictly lower error counts as progress."""
    if last is None or error < last.best_error:
        best_error, best_epoch = error, epoch
    else:
        best_error, best_epoch = last.best_error, last.best_epoch
    stop: Stop | None = None
    if epoch >= rule.epochs:
        stop = "budget"
    elif epoch - best_epoch >= rule.patience:
        stop = "patience"
    return Result(epoch, error, best_error, best_epoch, cost, stop)
