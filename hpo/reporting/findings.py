"""What a study's trials say about its space."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from hpo.study.ranking import ranked
from hpo.study.space import Range
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

LEAST_TRIALS = 10
BEST = 8
NEAR = 0.1  # of a range's length, on its own spacing
PRESSED = 0.6  # of the best trials


@dataclass(frozen=True)
class Edge:
    key: str
    end: str
    value: float
    pressed: int
    among: int


def common_step(spec: StudySpec) -> int:
    return [*spec.rungs, spec.steps][0]


def importances(spec: StudySpec, trials: Sequence[Trial]) -> dict[str, float]:
    """From every trial's value at the first rung, since few trials reach the last."""
    finished = [trial for trial in trials if trial.finished]
    if len(finished) < LEAST_TRIALS:
        return {}
    dimensions = spec.space.dimensions
    axes: dict[str, BaseDistribution] = {key: FloatDistribution(0, 1) for key in dimensions}
    mirror = optuna.create_study()
    for trial in finished:
        point = {
            key: min(max(d.position(trial.params[key]), 0), 1) for key, d in dimensions.items()
        }
        first = (*trial.rungs, trial.value)[0]
        loss = math.inf if trial.failed or first is None else spec.metric.loss(first)
        mirror.add_trial(optuna.create_trial(params=point, distributions=axes, value=loss))
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(mirror)


def pressed_edges(spec: StudySpec, trials: Sequence[Trial]) -> list[Edge]:
    """The ends of ranges at which the best trials gather."""
    order = ranked(spec, trials)
    best, edges = order[: min(BEST, len(order) // 3)], []
    for key, span in spec.space.dimensions.items():
        if isinstance(span, Range) and len(order) >= LEAST_TRIALS:
            for end, value in (("low", span.low), ("high", span.high)):
                gaps = [span.position(t.params[key]) - span.position(value) for t in best]
                pressed = sum(abs(gap) <= NEAR for gap in gaps)
                if pressed >= PRESSED * len(best) and value != 0:  # nothing lies below zero
                    edges.append(Edge(key, end, value, pressed, len(best)))
    return edges
