"""The Gaussian process, conditioned on the values so far."""

import numpy as np
from scipy.linalg import cho_solve, lapack

from hpo.samplers.gp.kernel import (
    JITTER,
    TREND_MEAN,
    TREND_VARIANCE,
    Array,
    Indices,
    Inputs,
    Kernel,
    Number,
)


class Posterior:
    """What the last step would give. Rows beyond the targets are pending: they are taken to turn
    out as predicted, which leaves the means alone and makes their surroundings less uncertain."""

    def __init__(self, kernel: Kernel, inputs: Inputs, targets: Array) -> None:
        self.kernel, self.inputs, known = kernel, inputs, len(targets)
        factor = kernel.factorised(inputs)[0]
        self.weights, targets = np.zeros(len(factor)), targets - TREND_MEAN * inputs.trend[:known]
        self.weights[:known] = cho_solve(
            (factor[:known, :known], True), targets, check_finite=False
        )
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
