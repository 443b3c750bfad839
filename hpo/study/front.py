"""The Pareto front, and choosing among trials by conditions on what was measured of them."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hpo.errors import InputError
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
NUMBER = r"[-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
CONDITION = re.compile(rf"([^<>=]+)({'|'.join(COMPARISONS)})\s*({NUMBER})\s*(%?)\s*")
AND = re.compile(r"(?<=[\d%.])\s+and\s+")


def undominated(losses: NDArray[np.float64]) -> list[int]:
    """The rows that no other beats in one column without losing in another, best first."""
    left, kept = np.lexsort(losses.T[::-1]), []
    while len(left):
        best, rest = losses[left[0]], losses[left[1:]]
        kept.append(int(left[0]))
        left = left[1:][(rest < best).any(1) | (rest == best).all(1)]
    return kept


def eligible(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.state == "COMPLETE" and trial.feasible]


def front(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The feasible, complete trials that nothing dominates, by their first objective."""
    ended, signs = eligible(trials), [each.loss(1) for each in spec.metrics]
    values = np.array([trial.values for trial in ended]).reshape(-1, len(signs))
    return [ended[index] for index in undominated(values * signs)]


def nearest_to_feasible(trials: Sequence[Trial]) -> Trial | None:
    """The infeasible trial that is least over its constraints, each in units of its usual size."""
    rows = [t for t in trials if not t.feasible and t.state != "LOST"]
    sizes = {
        key: np.median([t.constraints[key] for t in rows if t.constraints.get(key, 0) > 0] or [1])
        for key in {key for trial in rows for key in trial.constraints}
    }

    def excess(trial: Trial) -> float:
        return float(sum(max(v, 0) / min(sizes[k], 1e300) for k, v in trial.constraints.items()))

    return min(rows, key=excess, default=None)


@dataclass(frozen=True)
class Condition:
    name: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> list[Self]:
        conditions = []
        for part in AND.split(text):
            if not (found := CONDITION.fullmatch(part)):
                raise InputError(
                    f"The condition {part[:100]!r} cannot be read: write a name, one of "
                    f"{' '.join(COMPARISONS)}, and a number, as in 'macs <= 5e6'."
                )
            name, comparison, number, percent = found.groups()
            conditions.append(
                cls(name.strip(), comparison, float(number) / (100 if percent else 1))
            )
        return conditions

    def holds(self, figures: Mapping[str, float]) -> bool:
        value = figures.get(self.name)
        return value is not None and COMPARISONS[self.comparison](value, self.limit)

    def __str__(self) -> str:
        return f"{self.name} {self.comparison} {self.limit:g}"
