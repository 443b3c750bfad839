"""What a study's trials have shown, as rows to fit a model to."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from hpo.samplers.gp.kernel import Array
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

CAP = 0.7  # how bad a bad config is says little, so losses are capped at this quantile
NO_RESULT = "given up", "refused"
RANK_SHARE, FLOOR = 0.85, 6.0


class Curve(NamedTuple):
    """One trial's observations."""

    config_id: int
    levels: tuple[int, ...]
    """Indices of the rungs that decide. The one after the last is the trial's end."""
    losses: tuple[float, ...]
    """A failure's is infinite."""
    configs_at_rung: tuple[int, ...]

    def before(self, begun: int) -> "Curve":
        """The curve as it was before that many configs had begun."""
        count = sum(each < begun for each in self.configs_at_rung)
        return Curve(self.config_id, self.levels[:count], self.losses[:count], ())


def progress(spec: StudySpec) -> Array:
    """Where each level lies between the first rung, 0, and the last step, 1, on a log scale."""
    if not (rungs := spec.pruning_rungs):
        return np.ones(1)
    logs = np.log([*rungs, spec.steps or 2 * rungs[-1]])
    shares: Array = (logs - logs[0]) / (logs[-1] - logs[0])
    return shares


def curve_of(trial: Trial, spec: StudySpec, skipped: int, end: int) -> Curve:
    """`skipped` rungs are too early to decide, and the next `end` do."""
    losses = [spec.metric.loss(value) for value in trial.rungs[skipped : skipped + end]]
    rows = list(zip(range(end), losses, trial.configs_at_rung[skipped:], strict=False))
    if trial.state == "COMPLETE" and trial.value is not None:
        rows.append((end, spec.metric.loss(trial.value), trial.configs_at_end))
    elif trial.finished and trial.stop not in NO_RESULT and (trial.failed or not rows):
        # It failed, or gave itself up before the first rung. A machine's fault says nothing.
        levels = sorted({len(rows), end}) if trial.failed else [0]
        rows += [(level, math.inf, trial.configs_at_end) for level in levels]
    return _curve(trial, rows)


def other_curve(trial: Trial, spec: StudySpec, index: int, skipped: int, end: int) -> Curve:
    """Of one of the further objectives, wherever the trial has given it."""
    loss, given = spec.others[index].loss, trial.others_at_rungs[skipped : skipped + end]
    rows = list(zip(range(end), given, trial.configs_at_rung[skipped:], strict=False))
    rows += [(end, trial.others, trial.configs_at_end)] * (trial.state == "COMPLETE")
    return _curve(trial, [(at, loss(each[index]), then) for at, each, then in rows if each])


def constraint_curve(trial: Trial, key: str, end: int) -> Curve:
    """A constraint is set once, so its value is that at the end."""
    then = trial.configs_at_end if trial.finished else trial.config_id + 1
    return _curve(trial, [(end, trial.constraints[key], then)] if key in trial.constraints else [])


def _curve(trial: Trial, rows: Sequence[tuple[int, float, int]]) -> Curve:
    return Curve(trial.config_id, *(zip(*rows, strict=True) if rows else ((), (), ())))


@dataclass(frozen=True)
class Scale:
    """Standard scores for a further objective or a constraint, and the way back to its values.

    Values of one sign, as costs are, are taken by their logarithms. Outliers are drawn in.
    """

    sign: float
    """Of the values, or 0 if they are not taken by their logarithms."""
    middle: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, curves: Sequence[Curve], by_logs: bool) -> tuple[Self, list[Curve]]:
        """With the curves in its scores, `levelled`."""
        every = np.array([loss for each in curves for loss in each.losses])
        signs = np.unique(np.sign(every))
        plain = cls(float(signs[0]) if by_logs and len(signs) == 1 else 0.0)
        flat = plain._unbent(every)
        finite = flat[np.isfinite(flat)] if np.isfinite(flat).any() else np.zeros(1)
        reach = np.ptp(finite.clip(-1e300, 1e300)) or 1.0
        flat = flat.clip(max(finite.min(), -1e300) - reach, min(finite.max(), 1e300) + reach)
        flat, counts = levelled(curves, flat), [len(each.levels) for each in curves]
        apart = np.abs(flat - (middle := float(np.median(flat))))
        spread = 1.5 * np.median(apart[apart > 0]) if apart.any() else 1.0
        scores = np.split(2 * np.arcsinh((flat - middle) / spread / 2), np.cumsum(counts)[:-1])
        scored = [c._replace(losses=tuple(s.tolist())) for c, s in zip(curves, scores, strict=True)]
        return cls(plain.sign, middle, float(spread)), scored

    def scores(self, values: Array) -> Array:
        scores: Array = 2 * np.arcsinh((self._unbent(values) - self.middle) / self.spread / 2)
        return scores.clip(-50, 50)

    def values(self, scores: Array) -> Array:
        flat = self.middle + 2 * self.spread * np.sinh(scores / 2)
        return np.asarray(
            self.sign * np.exp((self.sign * flat).clip(None, 700)) if self.sign else flat
        )

    def log_slopes(self, scores: Array) -> Array:
        """Of the values by the scores, but for a constant."""
        return np.asarray(
            np.log(np.cosh(scores / 2)) + self.sign * 2 * self.spread * np.sinh(scores / 2)
        )

    def _unbent(self, values: Array) -> Array:
        return self.sign * np.log((self.sign * values).clip(1e-300)) if self.sign else values


def levelled(curves: Sequence[Curve], values: Array) -> Array:
    """The curves' `values`, each level moved by the usual change from there to the last. So a cost
    that adds up as a trial trains foretells its total."""
    levels = np.array([level for each in curves for level in each.levels])
    follows = np.diff(np.repeat(np.arange(len(curves)), [len(c.levels) for c in curves])) == 0
    changes, values = np.diff(values), values.copy()
    for level in np.unique(levels[1:][follows]):
        values[levels < level] += np.median(changes[follows & (levels[1:] == level)])
    return values


def boundary(values: Array) -> float:
    """Where a constraint's values turn infeasible. If they stop at zero, that is taken to be half
    way to the least violation, or no config would be more than half likely to be feasible."""
    return float(values[values > 0].min(initial=2.0) / 2) if (values == 0).sum() > 1 else 0.0


def subset(curves: Sequence[Curve], most: int) -> list[Curve]:
    """About `most` observations: the best trials at each level, the newest, and a spread."""
    curves = _distinct([each for each in curves if each.levels])
    if sum(len(each.levels) for each in curves) <= most:
        return curves
    by_level: dict[int, list[tuple[float, int]]] = {}
    for index, each in enumerate(curves):
        for level, loss in zip(each.levels, each.losses, strict=True):
            by_level.setdefault(level, []).append((loss, index))
    turn = [2.0 * (len(curves) - index) for index in range(len(curves))]
    for rows in by_level.values():
        for rank, (_, index) in enumerate(sorted(rows)):
            turn[index] = min(turn[index], rank * len(by_level) ** 0.5 * 0.5)
    golden = (5**0.5 - 1) / 2  # its multiples are evenly spread
    for index, each in enumerate(curves):
        turn[index] = min(turn[index], each.config_id * golden % 1 * len(curves))
    order = sorted(range(len(curves)), key=turn.__getitem__)
    count = np.searchsorted(np.cumsum([len(curves[index].levels) for index in order]), most)
    return [curves[index] for index in sorted(order[:count])]


def targets(losses: Array) -> Array:
    """Standard scores that are the same for any scale, and that no outlier or tie can upset.

    Most is the normal score of the loss's rank. The rest is the loss itself, capped.
    """
    finite = losses[np.isfinite(losses)]
    if not len(finite) or losses.min() == losses.max():
        return np.zeros(len(losses))
    order = np.sort(losses)
    middle = (np.searchsorted(order, losses) + np.searchsorted(order, losses, "right")) / 2
    ranks = _standard(ndtri(middle / len(losses)))
    cap = np.quantile(finite, CAP, method="higher")
    capped = losses.clip(finite.min(), cap)
    capped = _standard(capped / (np.abs(capped).max() or 1))
    return _standard(RANK_SHARE * ranks + (1 - RANK_SHARE) * capped.clip(-FLOOR))


def way_back(scores: Array, losses: Array) -> Callable[[Array], Array]:
    """From any `targets` of these losses to a loss. Past the ends it goes on in a line."""
    sound = np.abs(losses) < 1e300
    known, first = np.unique(scores[sound], return_index=True)
    if len(known) < 2:
        return lambda scores: scores
    values = losses[sound][first]
    slope = np.interp(known[0] + 1.5, known, values) - values[0]
    return lambda at: (
        np.interp(at, known, values) + (at - at.clip(known[0], known[-1])) * slope / 1.5
    )


def _standard(values: Array) -> Array:
    standard: Array = (values - values.mean()) / (values.std() or 1)
    return standard


def _distinct(curves: Sequence[Curve]) -> list[Curve]:
    """The curves, less the good ones that only retrace another, value for value.

    They are configs on one plateau of the space. Counted in, they would make it look smooth and
    free of noise, and each would be worth resuming. Bad ones that tie stay, to mark a region.
    """
    longest: dict[tuple[float, ...], int] = {}
    for each in sorted(curves, key=lambda each: -len(each.losses)):
        for count in range(len(each.losses)):
            longest.setdefault(each.losses[: count + 1], each.config_id)
    middle = statistics.median_low([each.losses[0] for each in curves] or [0])
    return [c for c in curves if longest[c.losses] == c.config_id or c.losses[0] >= middle]
