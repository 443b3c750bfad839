"""A Gaussian process over final values near the best, as smooth or as rough as they show it to be.

One likelihood chooses all three: the metric, which may be turned to follow a narrow valley; the
noise; and a warp of the losses, from none at all to a logarithm above the best. The mean and the
variance are solved for, so that very long lengths can stand for a polynomial.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from hpo.samplers.gp.kernel import Array, Indices, distances, matern, matern_slope, standard_gains
from hpo.samplers.prior import UNIFORM_SPREAD

# Normal priors on logarithms, as (median, standard deviation).
NOISE, SOFTNESS = (1e-4, 4.0), (0.5, 2.0)
LENGTH = 3.0, 1.2  # times the points' spread, and the root of the number of lengths
# Off its diagonal, the metric's logarithm is Student's t: most turns are slight, and some great.
TURN, TURN_FREEDOM = 0.12, 3
NOISE_BOUNDS, SOFTNESS_BOUNDS = (1e-11, 10.0), (1e-2, 1e3)
FAILED = 1e9  # the loss of hyperparameters at which the covariance cannot be factorised
TURN_RATE = 0.3  # of a step in the turn, beside one in a length

Terms = tuple[Any, Array, Array]
"""A loss, with its gradients by the logs of the noise and the softness, and by the metric."""


@dataclass(frozen=True)
class Shape:
    """The hyperparameters."""

    metric: Array
    """`[feature, feature]`: takes an offset to units of the kernel's length."""
    noise: float = NOISE[0]
    """As a share of the surface's variance."""
    softness: float = SOFTNESS[0]


def warped(losses: Array, softness: float) -> Array:
    """The log of each loss's excess over the best, in units of the median's, plus `softness`."""
    excess = losses - losses.min()
    logs: Array = np.log1p(excess / (_unit(excess) * softness))
    return logs


def _unit(excess: Array) -> float:
    return float(np.median(excess[excess > 0]))


def usual_logs(offsets: Array, groups: Indices) -> Array:
    """The logarithm of each feature's length, before any value is seen."""
    spreads = np.sqrt(np.bincount(groups, offsets.var(0)))[groups]
    spreads[spreads < 1e-11] = UNIFORM_SPREAD  # nothing is known of a feature that never varies
    logs: Array = np.log(LENGTH[0] * (groups.max() + 1) ** 0.5 * spreads)
    return logs


def fit_shape(
    offsets: Array, losses: Array, groups: Indices, turning: int, start: Shape, steps: int
) -> Shape:
    """The most probable shape near `start`. Only the first `turning` features are mixed."""
    usual, lengths = usual_logs(offsets, groups), groups.max() + 1
    turned = slice(turning), slice(turning)

    def shape_at(x: Array) -> tuple[Shape, Array]:
        """Moves are relative to the start, which keeps a narrow valley well conditioned."""
        metric = start.metric * np.exp(x[2 : 2 + lengths])[groups]
        block = metric[turned].copy()
        metric[turned] += TURN_RATE * x[2 + lengths :].reshape(turning, turning) @ block
        return Shape(metric, float(np.exp(2 * x[0])), float(np.exp(x[1]))), block

    def loss_and_gradient(x: Array) -> tuple[float, Array]:
        shape, block = shape_at(x)
        parts = _surprise(shape, offsets, losses), _unlikeliness(shape, usual, groups, turning)
        loss, by_logs, by_metric = (a + b for a, b in zip(*parts, strict=True))
        by_length = np.bincount(groups, (by_metric * shape.metric).sum(0))
        by_turn = TURN_RATE * by_metric[turned] @ block.T
        return float(loss), np.concatenate([by_logs * (2, 1), by_length, by_turn.ravel()])

    first = np.zeros(2 + lengths + turning**2)
    first[:2] = np.log(start.noise) / 2, np.log(start.softness)
    bounds = [np.log(NOISE_BOUNDS) / 2, np.log(SOFTNESS_BOUNDS), *[(-3, 3)] * (len(first) - 2)]
    options = {"maxfun": steps, "maxls": 5, "ftol": 1e-5}
    found = minimize(loss_and_gradient, first, jac=True, bounds=bounds, options=options)
    return shape_at(found.x)[0]


def _surprise(shape: Shape, offsets: Array, losses: Array) -> Terms:
    """The negative log of the likelihood."""
    count, scaled = len(losses), offsets @ shape.metric.T
    distance, targets = distances(scaled, scaled), warped(losses, shape.softness)
    alike = matern(distance)
    factor, failed = lapack.dpotrf(alike.T + shape.noise * np.eye(count), lower=1, overwrite_a=1)
    if failed:
        return FAILED, np.zeros(2), np.zeros_like(shape.metric)
    determinant = np.log(factor.diagonal()).sum()
    inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
    inverse += np.tril(inverse, -1).T
    ones = inverse.sum(0)
    residuals = targets - ones @ targets / ones.sum()
    weights = inverse @ residuals
    variance = max(residuals @ weights / count, 1e-100)
    jacobian = targets.sum() + count * np.log(shape.softness)
    by_entry = (inverse - np.outer(weights / variance, weights)) / 2
    by_noise = shape.noise * np.trace(by_entry)
    by_softness = count + (weights / variance + 1) @ np.expm1(-targets)
    slope = by_entry * alike * matern_slope(distance)
    by_metric = 4 * (scaled.T * slope.sum(0) - scaled.T @ slope) @ offsets
    loss = count / 2 * np.log(variance) + determinant + jacobian
    return loss, np.array([by_noise, by_softness]), by_metric


def _unlikeliness(shape: Shape, usual: Array, groups: Indices, turning: int) -> Terms:
    """The negative log of the prior, which is on the metric's matrix logarithm."""
    centre, spread = np.log([NOISE[0], SOFTNESS[0]]), np.array([NOISE[1], SOFTNESS[1]])
    scores = (np.log([shape.noise, shape.softness]) - centre) / spread
    # The features of one choice share a length, and so its prior.
    diagonal, weights = shape.metric.diagonal()[turning:], 1 / np.bincount(groups)[groups[turning:]]
    gaps = (np.log(diagonal) + usual[turning:]) / LENGTH[1]
    by_metric = np.diag(np.concatenate([np.zeros(turning), weights * gaps / LENGTH[1] / diagonal]))
    loss = scores @ scores / 2 + weights @ gaps**2 / 2
    if turning:
        left, values, right = np.linalg.svd(shape.metric[:turning, :turning])
        gaps = right.T * np.log(values) @ right + np.diag(usual[:turning])
        along, freedom = gaps.diagonal() @ gaps.diagonal(), TURN_FREEDOM * turning
        across = 1 + ((gaps**2).sum() - along) / 2 / TURN**2 / freedom
        loss += along / 2 / LENGTH[1] ** 2 + freedom / 2 * np.log(across)
        precision = np.where(np.eye(turning), LENGTH[1] ** -2, TURN**-2 / 2 / across)
        by_square = _log_slopes(values) * (right @ (precision * gaps) @ right.T)
        by_metric[:turning, :turning] = left * values @ by_square @ right
    return loss, scores / spread, by_metric


def _log_slopes(values: Array) -> Array:
    """The divided differences of the logarithm between the squares of singular values."""
    ratio = 2 * (np.log(values)[:, None] - np.log(values))
    ratio[ratio == 0] = 1e-300
    slopes: Array = ratio / np.expm1(ratio) / values**2
    return slopes


class Surface:
    """Offsets beyond the losses are pending: they are taken to turn out as predicted."""

    def __init__(self, shape: Shape, offsets: Array, losses: Array) -> None:
        self.shape, self.scaled, known = shape, offsets @ shape.metric.T, len(losses)
        targets, self.noise = warped(losses, shape.softness), shape.noise
        alike = matern(distances(self.scaled, self.scaled))
        while (factored := lapack.dpotrf(alike + self.noise * np.eye(len(alike)), lower=1))[1]:
            self.noise *= 10
        self.whitening = lapack.dtrtri(factored[0], lower=1)[0]
        observed = self.whitening[:known, :known]
        ones, white = observed.sum(1), observed @ targets
        self.level = ones @ white / (ones @ ones)
        white -= self.level * ones
        self.variance, self.weights = white @ white / known, np.zeros(len(alike))
        self.weights[:known] = white @ observed
        self.means = targets - self.noise * self.weights[:known]
        """At the observed points."""
        self.least, self.unit = losses.min(), _unit(losses - losses.min()) * shape.softness
        self.highest, self.ties = targets.max(), 1 - len(np.unique(losses)) / known

    def target(self, loss: float) -> float:
        """Where a loss lies on this surface."""
        return float(np.log1p(max(loss - self.least, 0) / self.unit))

    def predict(self, offsets: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation."""
        cross = matern(distances(offsets @ self.shape.metric.T, self.scaled))
        white = cross @ self.whitening.T
        left = (1 - np.einsum("ij,ij->i", white, white)).clip(1e-16)
        return self.level + cross @ self.weights, np.sqrt(self.variance * left)

    def gains(self, offsets: Array) -> Array:
        """By how many standard deviations the first point is lower than each."""
        scaled = offsets @ self.shape.metric.T
        cross = matern(distances(scaled, self.scaled))
        alike = matern(np.sqrt(5 * np.square(scaled - scaled[0]).sum(1)))
        gains = standard_gains(cross, self.weights, self.whitening.T, 2 - 2 * alike)
        gains /= float(self.variance) ** 0.5
        return gains

    def slopes(self, offset: Array) -> tuple[float, float, Array, Array]:
        """The mean and the standard deviation at one point, and their gradients."""
        apart = self.shape.metric @ offset - self.scaled
        distance = np.sqrt(5 * np.einsum("ij,ij->i", apart, apart))
        cross = matern(distance)
        by_cross, white = 2 * cross * matern_slope(distance), self.whitening @ cross
        deviation = (self.variance * max(1 - white @ white, 1e-16)) ** 0.5
        both = np.stack([self.weights, -self.variance / deviation * (white @ self.whitening)])
        by_mean, by_deviation = both * by_cross @ apart @ self.shape.metric
        return self.level + cross @ self.weights, deviation, by_mean, by_deviation
