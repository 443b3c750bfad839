"""What the fitted model says at one moment. Its values are standard scores of the loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erfcx, ndtr

from hpo.samplers.gp.features import Features, as_used, conditions
from hpo.samplers.gp.kernel import Array, Indices, Mask, Posterior
from hpo.samplers.prior import Points

NEVER = -1e12
"""The logarithm of a gain that cannot happen."""
# Small improvements differ by many orders of magnitude, so dividing by a cost alone would seldom
# change their order. A config that is e times as dear must also be this much better.
COST_MARGIN = 0.15
INSIDE = 0.01  # of a range
RESUME_MARGIN = 0.7  # the share of `margin` that a paused trial must clear

LogCost = Callable[[Points], Array]


@dataclass(frozen=True, eq=False)
class Forecast:
    process: Posterior
    features: Features
    progress: Array
    """Of each level: the rungs that decide, and the end."""
    config_ids: Indices
    """The trials that the model has kept."""
    points: Points
    ended: np.ndarray
    begun: int
    margin: float
    """By how much a new config should beat the leader. It varies, from polishing to exploring."""
    log_cost: LogCost
    """Of a step, against the study's usual one."""

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        """The mean and standard deviation of each kept trial's value at its end."""
        return self.process.predict(*self._inputs(self.points), self.config_ids)

    @cached_property
    def incumbent(self) -> float:
        """The best that any trial so far is expected to end at."""
        return float(self.posterior[0].min())

    @property
    def achieved(self) -> float:
        """The best expected value among the trials that have ended."""
        mean = self.posterior[0]
        return float(mean[self.ended].min() if self.ended.any() else mean.max())

    @property
    def doubt(self) -> float:
        """The chance that configs far from the prior's centre are no worse, on the whole."""
        mean, deviation = self.process.trend_weight()
        return float(ndtr(-mean / deviation))

    def rows(self, config_ids: Sequence[int]) -> Indices:
        """Where each trial is among those kept, or -1."""
        found = {config_id: row for row, config_id in enumerate(self.config_ids.tolist())}
        return np.array([found.get(each, -1) for each in config_ids], int)

    def log_ei(self, rows: Indices, goal: float) -> Array:
        """The log of each trial's expected improvement on `goal`."""
        mean, deviation = self.posterior
        return np.where(rows < 0, NEVER, log_improvement(mean[rows] - goal, deviation[rows]))

    def log_ei_of_new(self, points: Points) -> Array:
        """The log of each config's expected improvement, for its cost."""
        mean, deviation = self.process.predict(*self._inputs(self._used(points)), None)
        cost = self.log_cost(points)
        gap = mean - self.incumbent + self.margin + COST_MARGIN * cost
        return log_improvement(gap, deviation) - cost

    def gains(self, points: Points) -> Array:
        return self.process.gains(self.features.of(self._used(points)))

    def knowledge_gradient(self, rows: Indices) -> Array:
        """`[level, row]`: the log of how much better the leader is expected to be, once that
        trial's value at that level is known: the knowledge gradient of the trial's own mean."""
        mean = self.posterior[0]
        second = np.partition(mean, 1)[1] if len(mean) > 1 else np.inf
        lead = min(second - self.incumbent, 3)
        gap = np.where(rows == mean.argmin(), lead, mean[rows] - self.incumbent)
        inputs = self._inputs(self.points[rows])
        revisions = self.process.revisions(*inputs, self.config_ids[rows], self.progress)
        gains = log_improvement(gap + RESUME_MARGIN * self.margin, revisions)
        return np.where(rows < 0, NEVER, gains)

    def knowledge_gradient_of_new(self, points: Points) -> Array:
        inputs = self._inputs(self._used(points))
        gap = self.process.predict(*inputs, None)[0] - self.incumbent + self.margin
        return log_improvement(gap, self.process.revisions(*inputs, None, self.progress))

    @cached_property
    def _conditions(self) -> list[tuple[int, int, Points]]:
        return conditions(self.points, self.features.prior.grids)

    def _used(self, points: Points) -> Points:
        return as_used(points, self._conditions)

    def _inputs(self, points: Points) -> tuple[Array, Array]:
        return self.features.of(points), self.features.unlikeliness(points)


def unfounded_bounds(
    point: Points, gains: Callable[[Points], Array], evidence: float, step: float = INSIDE
) -> Mask:
    """Where `point` is on a bound that does not beat what lies `step` inside it, by that many
    standard deviations. Only doubt has drawn it there."""
    unfounded = np.isin(point, (0, 1))
    inward = np.where(np.diag(unfounded), np.abs(point - step), point)[unfounded]
    unfounded[unfounded] = gains(np.concatenate([[point], inward]))[1:] < evidence
    return unfounded


def log_improvement(gap: Array, deviation: Array) -> Array:
    """The log of the expected improvement for a mean that is `gap` worse than the goal.

    It stays finite, and in order, far below where the improvement itself would round to zero.
    """
    deviation = deviation.clip(1e-6)
    z = (-gap / deviation).clip(-1e3)
    below, above = np.minimum(z, 0), np.maximum(z, 0)
    tail = np.log((2 * np.pi) ** -0.5 + below * erfcx(-below / 2**0.5) / 2) - below**2 / 2
    body = np.log(above * ndtr(above) + np.exp(-(above**2) / 2) / (2 * np.pi) ** 0.5)
    logs: Array = np.log(deviation) + np.where(z < 0, tail, body)
    return logs
