"""A Gaussian process over a config and how far it has trained. It knows no studies.

A value is the sum of four parts, of which the first three drift smoothly as training goes on:

    a level     that all configs share at that point of training
    a surface   on which near configs are alike: Matérn 5/2, with a length for each parameter
    its own     which no other trial shares: a seed's luck, or roughness too fine to model
    noise       at that one report

and of a trend, such as the distance from a prior, whose weight the data decide.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Number = Array | float

ITERATIONS = 20
LEVEL_VARIANCE, LEVEL_DRIFT = 2.0, 0.05
TREND_MEAN, TREND_VARIANCE = 0.5, 1.0  # of the trend's weight, before any value
JITTER = 1e-5

# Normal priors on the logarithms, as (median, standard deviation), in the order of `Kernel`.
PRIORS = np.array(
    [
        (1.0, 1.0),  # the surface's variance
        (0.5, 1.0),  # its drift
        (0.08, 1.5),  # a trial's own variance
        (1.0, 1.0),  # its drift
        (0.003, 1.5),  # noise
        (1.0, 0.5),  # how the spread between configs grows from the first rung to the end
    ]
)
LENGTH_SPREAD = 0.6


def distances(a: Array, b: Array) -> Array:
    """`[len(a), len(b)]`, times the root of five, as Matérn 5/2 has them."""
    squared = a @ (-10 * b.T) + 5 * (a**2).sum(1)[:, None] + 5 * (b**2).sum(1)
    roots: Array = np.sqrt(squared.clip(0, out=squared), out=squared)
    return roots


def matern(distance: Number) -> Array:
    return np.asarray((1 + distance * (1 + distance / 3)) * np.exp(-distance))


def matern_slope(distance: Array) -> Array:
    """The slope of its logarithm, by the squared distance in lengths."""
    return (-5 / 6) * (1 + distance) / (1 + distance * (1 + distance / 3))


def standard_gains(cross: Array, weights: Array, whitening: Array, before: Array) -> Array:
    """Each point's mean above the first's, in standard deviations of that difference.

    `cross` are the points' covariances with the observations, and `before` the differences'
    variances without those.
    """
    apart = cross - cross[0]
    left = before - np.square(apart @ whitening).sum(1)
    gains: Array = apart @ weights / np.sqrt(left.clip(1e-16))
    return gains


@dataclass(frozen=True)
class Inputs:
    """One row for each value. The rows of one trial share an owner."""

    features: Array
    trend: Array
    progress: Array
    """From 0 at the first rung to 1 at the last step."""
    owner: Indices


@dataclass(frozen=True)
class Kernel:
    surface: float
    surface_drift: float
    own: float
    own_drift: float
    noise: float
    growth: float
    lengths: Array
    """For each feature."""

    def parts(
        self, distance: Number, same: Number, a: Number, b: Number, trends: Number
    ) -> tuple[Array, Array, Array]:
        """The surface's, a trial's own and the fixed covariance, between progress `a` and `b`.

        The arguments broadcast. `same` is 1 within one trial, and `trends` is their product.
        """
        apart, grown = np.square(a - b), self.growth**a * self.growth**b
        surface = matern(distance) * (self.surface * grown * np.exp(-self.surface_drift * apart))
        own = same * (self.own * grown * np.exp(-self.own_drift * apart))
        return surface, own, LEVEL_VARIANCE * np.exp(-LEVEL_DRIFT * apart) + TREND_VARIANCE * trends

    def distances(self, a: Array, b: Array) -> Array:
        return distances(a / self.lengths, b / self.lengths)

    def factorised(self, inputs: Inputs) -> tuple[Array, Array, Array, Array]:
        """The Cholesky factor of the values' covariance, their distances, and two of its parts."""
        distance, at = self.distances(inputs.features, inputs.features), inputs.progress
        same, trends = inputs.owner[:, None] == inputs.owner, np.outer(inputs.trend, inputs.trend)
        surface, own, fixed = self.parts(distance, same, at[:, None], at, trends)
        covariance = surface + own + fixed
        covariance.flat[:: len(covariance) + 1] += self.noise + JITTER
        return lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)[0], distance, surface, own


def fit(
    inputs: Inputs,
    targets: Array,
    usual_lengths: Array,
    groups: Indices,
    length_spread: float = LENGTH_SPREAD,
    iterations: int = ITERATIONS,
) -> Kernel:
    """The most probable kernel. Features of one group, such as a choice's, share a length."""
    centre = np.log(np.concatenate([PRIORS[:, 0], usual_lengths]))
    spread = np.concatenate([PRIORS[:, 1], np.full(len(usual_lengths), length_spread)])
    apart = np.square(inputs.progress[:, None] - inputs.progress)
    together = inputs.progress[:, None] + inputs.progress
    targets = targets - TREND_MEAN * inputs.trend

    def kernel_at(scores: Array) -> Kernel:
        values = np.exp(centre + spread * scores)
        a, b, c, d, e, f = values[: len(PRIORS)].tolist()
        return Kernel(a, b, c, d, e, f, values[len(PRIORS) :][groups])

    def loss_and_gradient(scores: Array) -> tuple[float, Array]:
        kernel = kernel_at(scores)
        factor, distance, surface, own = kernel.factorised(inputs)
        inverse = lapack.dpotri(factor, lower=1)[0]
        inverse += np.tril(inverse, -1).T
        weights = inverse @ targets
        by_entry = (inverse - np.outer(weights, weights)) / 2
        surface, own = surface * by_entry, own * by_entry
        slope = surface * matern_slope(distance)
        scaled = inputs.features / kernel.lengths
        by_length = 4 * ((slope @ scaled) * scaled).sum(0) - 4 * slope.sum(0) @ scaled**2
        gradient = [
            surface.sum(),
            -kernel.surface_drift * np.vdot(surface, apart),
            own.sum(),
            -kernel.own_drift * np.vdot(own, apart),
            kernel.noise * np.trace(by_entry),
            np.vdot(surface + own, together),
            *np.bincount(groups, by_length, len(usual_lengths)),
        ]
        loss = targets @ weights / 2 + np.log(factor.diagonal()).sum() + scores @ scores / 2
        return loss, spread * gradient + scores

    start = np.zeros(len(centre))
    if not len(targets):
        return kernel_at(start)
    options, bounds = {"maxfun": iterations, "ftol": 1e-4}, [(-4, 4)] * len(start)
    return kernel_at(minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x)


class Posterior:
    """What the last step would give. Rows beyond the targets are pending: they are taken to turn
    out as predicted, which leaves the means alone and makes their surroundings less uncertain."""

    def __init__(self, kernel: Kernel, inputs: Inputs, targets: Array) -> None:
        self.kernel, self.inputs, known = kernel, inputs, len(targets)
        factor = kernel.factorised(inputs)[0]
        self.weights, targets = np.zeros(len(factor)), targets - TREND_MEAN * inputs.trend[:known]
        observed = factor[:known, :known]
        self.weights[:known] = cho_solve((observed, True), targets, check_finite=False)
        self.whitening = lapack.dtrtri(factor, lower=1)[0].T

    def predict(self, features: Array, trend: Array, owner: Indices | None) -> tuple[Array, Array]:
        """The mean and the standard deviation. With no `owner` the configs are new, and their own
        part is left out: any new config has as much of that, and it would reward repeating one."""
        cross = self._cross(features, trend, owner, np.ones(1))[0]
        whitened = cross @ self.whitening
        variance = self._prior(trend, 1.0, 1.0) - np.einsum("ij,ij->i", whitened, whitened)
        if owner is None:
            variance -= self.kernel.own * self.kernel.growth**2
        return cross @ self.weights + TREND_MEAN * trend, np.sqrt(variance.clip(JITTER))

    def means(self, features: Array) -> Array:
        """Of new configs, where there is no trend."""
        cross = self._cross(features, np.zeros(len(features)), None, np.ones(1))[0]
        return np.asarray(cross @ self.weights)

    def gains(self, features: Array) -> Array:
        """By how many standard deviations the first config's surface is lower than each."""
        cross = self._cross(features, np.zeros(len(features)), None, np.ones(1))[0]
        alike = matern(self.kernel.distances(features[:1], features)[0])
        variance = self.kernel.surface * self.kernel.growth**2
        return standard_gains(cross, self.weights, self.whitening, variance * (2 - 2 * alike))

    def variances(self, features: Array, sums: Array) -> Array:
        """Of weighted sums of new configs' surfaces. Each row of `sums` adds up to zero."""
        cross = sums @ self._cross(features, np.zeros(len(features)), None, np.ones(1))[0]
        before = self.kernel.parts(self.kernel.distances(features, features), 0, 1, 1, 0)[0]
        return np.asarray((sums @ before * sums).sum(1) - np.square(cross @ self.whitening).sum(1))

    def trend_weight(self) -> tuple[float, float]:
        """The mean and standard deviation of the trend's weight."""
        cross = TREND_VARIANCE * self.inputs.trend
        variance = TREND_VARIANCE - ((cross @ self.whitening) ** 2).sum()
        return TREND_MEAN + float(cross @ self.weights), float(max(variance, JITTER) ** 0.5)

    def revisions(
        self, features: Array, trend: Array, owner: Indices | None, progress: Array
    ) -> Array:
        """`[progress, rows]`: the standard deviation of the change in the mean that a value there
        would bring. The last of `progress` must be 1."""
        whitened = self._cross(features, trend, owner, progress) @ self.whitening
        at = progress[:, None]
        shared = self._prior(trend, at, 1.0) - (whitened * whitened[-1]).sum(2)
        variance = self._prior(trend, at, at) - (whitened**2).sum(2)
        revisions: Array = np.abs(shared) / np.sqrt(variance.clip(0) + self.kernel.noise + JITTER)
        return revisions

    def _cross(
        self, features: Array, trend: Array, owner: Indices | None, progress: Array
    ) -> Array:
        """The covariance with each observation, `[progress, rows, observations]`."""
        seen, distance = self.inputs, self.kernel.distances(features, self.inputs.features)
        same = 0 if owner is None else owner[:, None] == seen.owner
        at, trends = progress[:, None, None], np.outer(trend, seen.trend)
        return np.asarray(sum(self.kernel.parts(distance, same, at, seen.progress, trends)))

    def _prior(self, trend: Array, a: Number, b: Number) -> Array:
        """A trial's covariance between two points of its training, before any observation."""
        return np.asarray(sum(self.kernel.parts(0, 1, a, b, trend**2)))
