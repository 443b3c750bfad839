"""What a study's trials say about its space."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from hpo.study.distributions import distribution_of, study_in_memory
from hpo.study.ranking import ranked
from hpo.study.space import Params, Range, Value
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

LEAST_TRIALS, LEAST_USES = 10, 5
BEST = 8
NEAR = 0.1  # of a range's length, on its own spacing
PRESSED = 0.6  # of the best trials


@dataclass(frozen=True)
class Edge:
    key: str
    end: str
    value: float
    wider: float
    """Where to move it."""
    pressed: int
    among: int


def common_step(spec: StudySpec) -> int | None:
    """The last step that every trial reaches, if any is pruned."""
    return next(iter(spec.pruning_rungs), None)


def importances(spec: StudySpec, trials: Sequence[Trial]) -> dict[str, float]:
    """Each key's share, from the values at the first rung, since few trials reach the last."""
    finished = [trial for trial in trials if (trial.finished or trial.paused) and trial.params]
    dimensions = spec.space.dimensions
    if len(finished) < LEAST_TRIALS or not dimensions:
        return {}
    mirror, rung = study_in_memory(), len(spec.rungs) - len(spec.pruning_rungs)
    for trial in finished:
        point: dict[str, Any] = {}
        axes: dict[str, BaseDistribution] = {}
        for key, each in dimensions.items():
            if key in trial.params and each.holds(value := trial.params[key]):
                ordered = isinstance(each, Range)
                point[key] = min(max(each.position(value), 0), 1) if ordered else value
                axes[key] = FloatDistribution(0, 1) if ordered else distribution_of(each)
        first = (*trial.rungs[rung : len(spec.rungs)], trial.value)[0]
        loss = math.inf if trial.failed or first is None else spec.metric.loss(first)
        mirror.add_trial(optuna.create_trial(params=point, distributions=axes, value=loss))
    used = [key for key in dimensions if sum(key in t.params for t in finished) >= LEAST_USES]
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(mirror, params=used) if used else {}


def pressed_edges(spec: StudySpec, trials: Sequence[Trial], winner: Params) -> list[Edge]:
    """The ends of ranges at which the winner lies, and most of the best trials."""
    order = ranked(spec, trials)
    best, edges = order[: min(BEST, len(order) // 3)], []
    # Only a last stage goes on, so no other key's wider range would be searched.
    searched = spec.space.stages[-1].vary if spec.space.stages else spec.space.dimensions
    for key, span in spec.space.dimensions.items():
        if key in searched and isinstance(span, Range) and len(order) >= LEAST_TRIALS:
            for end, value in (("low", span.low), ("high", span.high)):
                pressed = sum(_is_near(span, trial.params.get(key), value) for trial in best)
                wider = _wider(span, end)
                won_there = _is_near(span, winner.get(key), value)
                if pressed >= PRESSED * len(best) and won_there and wider != value:
                    edges.append(Edge(key, end, value, wider, pressed, len(best)))
    return edges


def _is_near(span: Range, value: Value, end: float) -> bool:
    return span.holds(value) and abs(span.position(value) - span.position(end)) <= NEAR


def _wider(span: Range, end: str) -> float:
    """The end, half the range's length further out, in whole steps. It does not cross zero."""
    value, outwards = (span.low, -1) if end == "low" else (span.high, 1)
    if span.spacing == "log" and span.low > 0:
        wider = value * min(math.sqrt(span.high / span.low), 10) ** outwards
    else:
        wider = value + outwards * (span.high - span.low) / 2
    if value * wider <= 0:  # zero itself is often no value to train with
        wider = value / 2
    if not span.stepped:
        rounded = float(f"{wider:.2g}")
        return rounded if rounded * outwards > value * outwards else wider
    steps = math.ceil(abs(wider - value) / span.step - 1e-9)
    stepped = round(value + outwards * steps * span.step, 15)
    return value if value * stepped <= 0 else stepped
