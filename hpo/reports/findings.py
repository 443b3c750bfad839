"""What a study's trials say about its space."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from hpo.search.ladder import ranked
from hpo.search.trial import Trial
from hpo.space import Range
from hpo.study import Study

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


def common_epoch(study: Study) -> int:
    return [*study.rungs, study.trial_epochs][0]


def importances(study: Study, trials: Sequence[Trial]) -> dict[str, float]:
    """From every trial's error at the first rung, since few trials reach the last."""
    finished = [trial for trial in trials if trial.finished]
    if len(finished) < LEAST_TRIALS:
        return {}
    dimensions = study.space.dimensions
    axes: dict[str, BaseDistribution] = {key: FloatDistribution(0, 1) for key in dimensions}
    mirror = optuna.create_study()
    for trial in finished:
        point = {
            key: min(max(d.position(trial.params[key]), 0), 1) for key, d in dimensions.items()
        }
        error = trial.rungs[0] if trial.rungs and not trial.broken else trial.error
        mirror.add_trial(optuna.create_trial(params=point, distributions=axes, value=error))
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(mirror)


def pressed_edges(study: Study, trials: Sequence[Trial]) -> list[Edge]:
    """The ends of ranges at which the best trials gather."""
    order = ranked(study, trials)
    best, edges = order[: min(BEST, len(order) // 3)], []
    for key, span in study.space.dimensions.items():
        if isinstance(span, Range) and len(order) >= LEAST_TRIALS:
            for end, value in (("low", span.low), ("high", span.high)):
                gaps = [span.position(t.params[key]) - span.position(value) for t in best]
                pressed = sum(abs(gap) <= NEAR for gap in gaps)
                if pressed >= PRESSED * len(best) and value != 0:  # nothing lies below zero
                    edges.append(Edge(key, end, value, pressed, len(best)))
    return edges
