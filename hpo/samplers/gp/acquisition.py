"""What the fitted model says at one moment. Its values are standard scores of the loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erfcx, ndtr

from hpo.samplers.gp.budgets import Budgets, Side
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

PLAUSIBLE = np.log(0.2)  # the chance of keeping to a budget, below which a trial is no rival there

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
    trend: Callable[[Points], Array]
    sides: Sequence[Side]
    losses: Callable[[Array], Array] | None
    """With several objectives: the way back from the first one's standard scores."""

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        """The mean and standard deviation of each kept trial's value at its end."""
        return self.process.predict(*self._inputs(self.points), self.config_ids)

    @cached_property
    def incumbent(self) -> Array:
        """For each budget, the best that any trial so far is expected to end at."""
        return np.asarray(self._within.min(0))

    @property
    def achieved(self) -> Array:
        """The same, among the trials that have ended."""
        return np.asarray(self._within[self.ended].min(0, initial=self._budgets.reference))

    def leaders(self, generator: np.random.Generator) -> Points:
        """The trials' configs, those of the front first, in any order."""
        order = np.argsort(self.posterior[0])
        if self.sides:
            order = generator.permutation(order)
            lags = np.where(self._fits, self._within - self.incumbent, np.inf).min(1)
            order = order[np.lexsort((-self._log_chances.max(1)[order].round(2), lags[order]))]
        return self.points[order]

    @property
    def doubt(self) -> float:
        """The chance that configs far from the prior's centre are no worse, on the whole."""
        mean, deviation = self.process.trend_weight()
        return float(ndtr(-mean / deviation))

    def rows(self, config_ids: Sequence[int]) -> Indices:
        """Where each trial is among those kept, or -1."""
        found = {config_id: row for row, config_id in enumerate(self.config_ids.tolist())}
        return np.array([found.get(each, -1) for each in config_ids], int)

    def behind(self, rows: Indices, goal: Array) -> Array:
        """By how many standard deviations each trial is worse than `goal`, where it is nearest."""
        mean, deviation = (each[rows, None] for each in self.posterior)
        rival = (self._log_chances[rows] > PLAUSIBLE) & (rows[:, None] >= 0)
        return np.asarray(np.where(rival, (mean - goal) / deviation, np.inf).min(1))

    def log_ei(self, rows: Indices, goal: Array) -> Array:
        """The log of each trial's expected improvement on `goal`."""
        mean, deviation = self.posterior
        logs = self._summed(mean[rows, None] - goal, deviation[rows], self._log_chances[rows], goal)
        return np.where(rows < 0, NEVER, logs)

    def log_ei_of_new(self, points: Points) -> Array:
        """The log of each config's expected improvement, for its cost."""
        mean, deviation = self.process.predict(*self._inputs(used := self._used(points)), None)
        cost = self.log_cost(points)
        gap = mean[:, None] - self.incumbent + self.margin + COST_MARGIN * cost[:, None]
        return self._summed(gap, deviation, self._log_chances_of_new(used), self.incumbent) - cost

    def gains(self, points: Points) -> Array:
        return self.process.gains(self.features.of(self._used(points)))

    def knowledge_gradient(self, rows: Indices) -> Array:
        """`[level, row]`: the log of how much better the leader is expected to be, once that
        trial's value at that level is known: the knowledge gradient of the trial's own mean."""
        mean, within = self.posterior[0], self._within
        second = np.partition(within, 1, 0)[1] if len(mean) > 1 else np.inf
        lead = np.minimum(second - self.incumbent, 3)
        leads = (rows[:, None] == within.argmin(0)) & self._fits[rows]
        gap = np.where(leads, lead, mean[rows, None] - self.incumbent)
        inputs = self._inputs(self.points[rows])
        revisions = self.process.revisions(*inputs, self.config_ids[rows], self.progress)
        gap += RESUME_MARGIN * self.margin
        gains = self._summed(gap, revisions, self._log_chances[rows], self.incumbent)
        return np.where(rows < 0, NEVER, gains)

    def knowledge_gradient_of_new(self, points: Points) -> Array:
        inputs = self._inputs(used := self._used(points))
        gap = self.process.predict(*inputs, None)[0][:, None] - self.incumbent + self.margin
        revisions = self.process.revisions(*inputs, None, self.progress)
        return self._summed(gap, revisions, self._log_chances_of_new(used), self.incumbent)

    def _summed(self, gap: Array, deviation: Array, log_chances: Array, goal: Array) -> Array:
        """The log of the expected improvement over all budgets, the last axis of `gap`."""
        logs = log_improvement(gap, deviation[..., None]) + log_chances + self._budgets.log_weights
        if (
            self.losses
        ):  # a score is worth more where the first objective's values lie further apart
            logs += np.log((self.losses(goal) - self.losses(goal - 1)).clip(1e-300))
        top = logs.max(-1, keepdims=True)
        return np.asarray(top[..., 0] + np.log(np.exp(logs - top).sum(-1)))

    @cached_property
    def _sides(self) -> list[tuple[Array, Array]]:
        return [side.of_kept(self.points, self.config_ids) for side in self.sides]

    @cached_property
    def _budgets(self) -> Budgets:
        means = np.array([mean for mean, _ in self._sides]).reshape(-1, len(self.points))
        return Budgets.of(self.posterior[0], self.sides, means)

    @cached_property
    def _log_chances(self) -> Array:
        return self._budgets.log_chances(self._sides, len(self.points))

    def _log_chances_of_new(self, points: Points) -> Array:
        forecasts = [side.predict(points, None) for side in self.sides]
        return self._budgets.log_chances(forecasts, len(points))

    @cached_property
    def _fits(self) -> Mask:
        return np.asarray(self._log_chances >= np.log(0.5))

    @cached_property
    def _within(self) -> Array:
        """`[trial, budget]`: its mean where it keeps to the budget, or else the reference."""
        reference = self._budgets.reference
        return np.where(self._fits, np.minimum(self.posterior[0], reference)[:, None], reference)

    @cached_property
    def _conditions(self) -> list[tuple[int, int, Points]]:
        return conditions(self.points, self.features.prior.grids)

    def _used(self, points: Points) -> Points:
        return as_used(points, self._conditions)

    def _inputs(self, points: Points) -> tuple[Array, Array]:
        return self.features.of(points), self.trend(points)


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
