"""What a study's trials have shown, as rows to fit a model to."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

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
        loss = spec.metric.loss(trial.value) if trial.feasible else math.inf
        rows.append((end, loss, trial.configs_at_end))
    elif trial.finished and trial.stop not in NO_RESULT and (trial.failed or not rows):
        # It failed, or gave itself up before the first rung. A machine's fault says nothing.
        levels = sorted({len(rows), end}) if trial.failed else [0]
        rows += [(level, math.inf, trial.configs_at_end) for level in levels]
    return Curve(trial.config_id, *(zip(*rows, strict=True) if rows else ((), (), ())))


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
