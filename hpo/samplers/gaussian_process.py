"""Gaussian process regression over a config and how far it has trained. It knows no studies.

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


@dataclass(frozen=True)
class Inputs:
    """One row for each value. The rows of one trial share an owner."""

    features: Array
    trend: Array
    progress: Array
    """From 0 at the first rung to 1 at the last step."""
    owner: Indices

    def __getitem__(self, rows: slice | Indices) -> "Inputs":
        return Inputs(self.features[rows], self.trend[rows], self.progress[rows], self.owner[rows])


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

    def between(self, a: Inputs, b: Inputs) -> Array:
        apart = np.square(a.progress[:, None] - b.progress)
        return sum(self.parts(a, b, apart)[:2], _fixed(a, b, apart))

    def parts(self, a: Inputs, b: Inputs, apart: Array) -> tuple[Array, Array, Array]:
        """The surface's covariance, a trial's own, and the first's slope by squared distance."""
        distance = _distances(a.features / self.lengths, b.features / self.lengths)
        grown = np.outer(self.growth**a.progress, self.growth**b.progress)
        fading = self.surface * grown * np.exp(-distance - self.surface_drift * apart)
        own = np.zeros_like(fading)
        same = np.nonzero(a.owner[:, None] == b.owner)
        own[same] = self.own * grown[same] * np.exp(-self.own_drift * apart[same])
        slope = fading * (1 + distance)
        return slope + fading * distance**2 / 3, own, slope * (-5 / 6)


def fit(inputs: Inputs, targets: Array, usual_lengths: Array, groups: Indices) -> Kernel:
    """The most probable kernel. Features of one group, such as a choice's, share a length."""
    centre = np.log(np.concatenate([PRIORS[:, 0], usual_lengths]))
    spread = np.concatenate([PRIORS[:, 1], np.full(len(usual_lengths), LENGTH_SPREAD)])
    apart = np.square(inputs.progress[:, None] - inputs.progress)
    together = inputs.progress[:, None] + inputs.progress
    fixed, targets = _fixed(inputs, inputs, apart), targets - TREND_MEAN * inputs.trend

    def kernel_at(scores: Array) -> Kernel:
        values = np.exp(centre + spread * scores)
        a, b, c, d, e, f = values[: len(PRIORS)].tolist()
        return Kernel(a, b, c, d, e, f, values[len(PRIORS) :][groups])

    def loss_and_gradient(scores: Array) -> tuple[float, Array]:
        kernel = kernel_at(scores)
        surface, own, slope = kernel.parts(inputs, inputs, apart)
        factor = _cholesky(surface + own + fixed, kernel.noise)
        inverse = lapack.dpotri(factor, lower=1)[0]
        inverse += np.tril(inverse, -1).T
        weights = inverse @ targets
        by_entry = (inverse - np.outer(weights, weights)) / 2
        surface, own, slope = surface * by_entry, own * by_entry, slope * by_entry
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
    options = {"maxfun": ITERATIONS, "ftol": 1e-4}
    found = minimize(
        loss_and_gradient, start, jac=True, bounds=[(-4, 4)] * len(start), options=options
    )
    return kernel_at(found.x)


class Posterior:
    """What the last step would give. Rows beyond the targets are pending: they are taken to turn
    out as predicted, which leaves the means alone and makes their surroundings less uncertain."""

    def __init__(self, kernel: Kernel, inputs: Inputs, targets: Array) -> None:
        self.kernel, self.inputs, known = kernel, inputs, len(targets)
        factor = _cholesky(kernel.between(inputs, inputs), kernel.noise)
        self.weights, targets = np.zeros(len(factor)), targets - TREND_MEAN * inputs.trend[:known]
        self.weights[:known] = cho_solve(
            (factor[:known, :known], True), targets, check_finite=False
        )
        self.whitening = lapack.dtrtri(factor, lower=1)[0].T
        self.scaled = inputs.features / kernel.lengths

    def predict(self, features: Array, trend: Array, owner: Indices | None) -> tuple[Array, Array]:
        """The mean and the standard deviation. With no `owner` the configs are new, and their own
        part is left out: any new config has as much of that, and it would reward repeating one."""
        cross = self._cross(features, trend, owner, np.ones(1))[0]
        whitened = cross @ self.whitening
        variance = self._before(trend, 1.0, 1.0) - np.einsum("ij,ij->i", whitened, whitened)
        if owner is None:
            variance -= self.kernel.own * self.kernel.growth**2
        return cross @ self.weights + TREND_MEAN * trend, np.sqrt(variance.clip(JITTER))

    def trend_weight(self) -> tuple[float, float]:
        """Its mean and standard deviation."""
        cross = TREND_VARIANCE * self.inputs.trend
        variance = TREND_VARIANCE - ((cross @ self.whitening) ** 2).sum()
        return TREND_MEAN + float(cross @ self.weights), float(max(variance, JITTER) ** 0.5)

    def revisions(
        self, features: Array, trend: Array, owner: Indices | None, progress: Array
    ) -> Array:
        """`[progress, rows]`: the standard deviation of the change in the mean that a value there
        would bring. The last of `progress` must be 1."""
        whitened, at = (
            self._cross(features, trend, owner, progress) @ self.whitening,
            progress[:, None],
        )
        shared = self._before(trend, at, 1.0) - (whitened * whitened[-1]).sum(2)
        variance = self._before(trend, at, at) - (whitened**2).sum(2)
        revisions: Array = np.abs(shared) / np.sqrt(variance.clip(0) + self.kernel.noise + JITTER)
        return revisions

    def _cross(
        self, features: Array, trend: Array, owner: Indices | None, progress: Array
    ) -> Array:
        """`[progress, rows, observations]`"""
        kernel, at, seen = self.kernel, progress[:, None, None], self.inputs
        apart, grown = np.square(at - seen.progress), kernel.growth ** (at + seen.progress)
        distance = _distances(features / kernel.lengths, self.scaled)
        alike = (1 + distance * (1 + distance / 3)) * np.exp(-distance)
        cross: Array = alike * (kernel.surface * grown * np.exp(-kernel.surface_drift * apart))
        cross += LEVEL_VARIANCE * np.exp(-LEVEL_DRIFT * apart)
        if trend.any():
            cross += TREND_VARIANCE * np.outer(trend, seen.trend)
        if owner is not None:
            own = kernel.own * grown * np.exp(-kernel.own_drift * apart)
            cross += (owner[:, None] == seen.owner) * own
        return cross

    def _before(self, trend: Array, a: Array | float, b: Array | float) -> Array:
        """A trial's covariance between two points of its training, before any observation."""
        kernel, apart = self.kernel, np.square(a - b)
        varying = kernel.surface * np.exp(-kernel.surface_drift * apart)
        varying += kernel.own * np.exp(-kernel.own_drift * apart)
        fixed = LEVEL_VARIANCE * np.exp(-LEVEL_DRIFT * apart) + TREND_VARIANCE * trend**2
        before: Array = varying * kernel.growth ** (a + b) + fixed
        return before


def _fixed(a: Inputs, b: Inputs, apart: Array) -> Array:
    level: Array = LEVEL_VARIANCE * np.exp(-LEVEL_DRIFT * apart)
    return level + TREND_VARIANCE * np.outer(a.trend, b.trend) if a.trend.any() else level


def _distances(a: Array, b: Array) -> Array:
    """Times the root of five, as Matérn 5/2 has them."""
    squared = a @ (-10 * b.T)
    squared += 5 * (a**2).sum(1)[:, None]
    squared += 5 * (b**2).sum(1)
    distances: Array = np.sqrt(squared.clip(0, out=squared), out=squared)
    return distances


def _cholesky(covariance: Array, noise: float) -> Array:
    covariance.flat[:: len(covariance) + 1] += noise + JITTER
    factor: Array = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)[0]
    return factor
