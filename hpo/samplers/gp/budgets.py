"""Further objectives and constraints, as budgets within which the first objective should improve.

The hypervolume that a config adds is its improvement of the first objective, summed over every
budget for the others that it keeps to. A constraint is a budget that is always the same. With
neither there is one empty budget, and the sum is the plain improvement.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from hpo.samplers.gp.kernel import Array, Indices
from hpo.samplers.gp.observations import Scale
from hpo.samplers.prior import Points
from hpo.study.front import undominated

BUDGETS_AN_OBJECTIVE = 40
SURE = 1e-6  # the standard deviation of what is known
TIGHTER = 0.7  # standard scores below the best trial's, to which budgets reach
BEYOND = 0.4  # of an objective's range: where the hypervolume ends, past the front
OPEN = 0.1  # the share of budgets with no limit, since that end moves as the front grows
STRIDES = 0.6180339887498949, 0.41421356237309515  # their multiples are evenly spread


@dataclass(frozen=True)
class Side:
    """A further objective or a constraint, in standard scores."""

    predict: Callable[[Points, Indices | None], tuple[Array, Array]]
    """The mean and standard deviation at a trial's end."""
    scale: Scale
    final: Array
    """Of each trial that the forecast has kept, or NaN where that is still open."""
    limit: float | None = None
    """A constraint's."""

    def of_kept(self, points: Points, config_ids: Indices) -> tuple[Array, Array]:
        (mean, deviation), is_open = self.predict(points, config_ids), np.isnan(self.final)
        return np.where(is_open, mean, self.final), np.where(is_open, deviation, SURE)


@dataclass(frozen=True)
class Budgets:
    limits: Array
    """`[side, budget]`."""
    log_weights: Array
    reference: float
    """What the first objective must beat, within a budget that no trial keeps to."""

    @classmethod
    def of(cls, first: Array, sides: Sequence[Side], means: Array) -> Self:
        """Around the front of the trials' `means [side, trial]`, and their `first` objective's."""
        free = [index for index, side in enumerate(sides) if side.limit is None]
        fixed = np.array([np.inf if side.limit is None else side.limit for side in sides])
        feasible = (means <= fixed[:, None]).all(0)
        limits = np.tile(fixed[:, None], BUDGETS_AN_OBJECTIVE * len(free) or 1)
        log_weights, count = np.zeros(limits.shape[1]), limits.shape[1]
        if not (free and feasible.any()):
            return cls(limits, log_weights, float(first.max()) + (not feasible.any()))
        scores = np.vstack([first, means[free]])[:, feasible]
        ends = np.maximum(scores[:, undominated(scores.T)].max(1), np.median(scores, 1))
        for place, (index, stride) in enumerate(zip(free, (1 / count, *STRIDES), strict=False), 1):
            least, end, scale = scores[place].min(), ends[place], sides[index].scale
            span = scale.values(np.array([least, end]))
            high = max(scale.scores(span[1:] + BEYOND * np.ptp(span))[0], end + 0.1)
            shares = (np.arange(count) + 0.5) * stride % 1
            spaced = least - TIGHTER + (high - least + TIGHTER) * shares
            log_weights += scale.log_slopes(spaced)
            limits[index] = np.where(shares > 1 - OPEN, np.inf, spaced)
        return cls(limits, log_weights, float(ends[0]) + 0.3)

    def log_chances(self, forecasts: Sequence[tuple[Array, Array]], count: int) -> Array:
        """`[config, budget]`: of keeping to it, from each side's means and standard deviations."""
        logs = np.zeros((count, len(self.log_weights)))
        for limits, (mean, deviation) in zip(self.limits, forecasts, strict=True):
            logs += log_ndtr(((limits - mean[:, None]) / deviation[:, None]).clip(-1e3))
        return logs
