"""Whether a trial goes on from a rung, given the others that have reached it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from hpo.study.spec import Search, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial


@dataclass(frozen=True)
class Rung:
    losses: Sequence[float]
    """Of the other trials that reached it. Lower is better."""
    promoted: int
    """How many of them went on."""


def rung_met(spec: StudySpec, state: StudyState, trial: Trial) -> Rung:
    """The highest rung that `trial` has reached: one report may cross several."""
    index = len(trial.rungs) - 1
    met = [
        each
        for each in state.trials
        if len(each.rungs) > index and each.state != "LOST" and each.config_id != trial.config_id
    ]
    promoted = sum(len(each.rungs) > index + 1 or each.stop != "pruned" for each in met)
    return Rung([spec.metric.loss(each.rungs[index]) for each in met], promoted)


class Pruner(Protocol):
    @property
    def share(self) -> float:
        """The share of trials that is expected to go on from a rung."""

    def should_continue(self, loss: float, rung: Rung) -> bool: ...


@dataclass(frozen=True)
class PercentilePruner:
    """The best `share` goes on."""

    share: float

    def should_continue(self, loss: float, rung: Rung) -> bool:
        return _within(self.share * (len(rung.losses) + 1), loss, rung)


@dataclass(frozen=True)
class QuotaPruner:
    """The best `share` goes on, but never many more than that share of all that came.

    A sampler that is learning beats its earlier trials more often than `share`, which would make a
    study's cost unpredictable. So places grow scarce over the quota, and end at one over.
    """

    share: float

    def should_continue(self, loss: float, rung: Rung) -> bool:
        quota = self.share * (len(rung.losses) + 1)
        over = rung.promoted - quota
        return over < 1 and _within(quota * 0.5 ** max(0.0, over), loss, rung)


PRUNERS: dict[str, Callable[[Search], Pruner]] = {
    "ladder": lambda search: QuotaPruner(search.keep),
    "halving": lambda search: PercentilePruner(search.keep),
    "median": lambda _: PercentilePruner(0.5),
    "none": lambda _: PercentilePruner(1.0),
}
"""By the value of `search.pruner`."""


def _within(places: float, loss: float, rung: Rung) -> bool:
    return sum(other <= loss for other in rung.losses) < max(1.0, places)
