"""The model near the best config: a surface that is fitted to its nearest neighbours.

The nearer they come to each other, the finer the surface, so detail grows at a fixed cost.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpo.samplers.gp.features import Features, conditions
from hpo.samplers.gp.kernel import Array, Indices, Mask
from hpo.samplers.gp.observations import boundary
from hpo.samplers.gp.region import Region
from hpo.samplers.gp.surface import Shape, Surface, fit_shape, usual_logs
from hpo.samplers.prior import Points

LEAST_NEIGHBOURS, NEIGHBOURS_A_PARAMETER, MOST_NEIGHBOURS = 30, 8, 180
NEIGHBOURS_TO_TURN = 4  # for each parameter, before the metric may leave the axes
REFITS = 20  # for as many new trials as there are neighbours
FIT_STEPS = 12
PATIENCE, PATIENCE_A_PARAMETER = 15, 5
CATCHING_UP = 0.1  # the share of its lag that a later basin must make up in that many trials
ROUNDING, SHARP = 1e-13, 1e-3  # of a loss, and of the spread of the first losses
LEAP = 100.0  # between two losses in order, beyond which the worse are taken for failures
FIRST_LOSSES = 20

Found = tuple[Surface, Indices] | None


def basin_start(losses: Array, patience: int) -> int:
    """The first trial of the latest descent. Each ends once `patience` trials have gained nothing,
    or too little to reach an earlier one."""
    first, spread = 0, np.median(losses[:patience]) - losses.min()
    while len(losses) - first > patience:
        best = np.minimum.accumulate(losses[first:])
        lag = (best[patience:] - losses[:first].min(initial=np.inf)).clip(0)
        least = CATCHING_UP * lag + ROUNDING * np.abs(best[patience:])
        ends = first + patience + 1 + np.flatnonzero(best[:-patience] - best[patience:] <= least)
        # Under noise the best few values stay apart, and a lull is no sign of a spent basin.
        sharp = (
            e for e in ends[::patience] if np.ptp(np.sort(losses[first:e])[:5]) <= SHARP * spread
        )
        if (end := next(sharp, None)) is None:
            break
        first = int(end)
    return first


class LocalModel:
    def __init__(self, features: Features) -> None:
        self.features, self.prior = features, features.prior
        self.groups = np.unique(features.groups[: features.width], return_inverse=True)[1]
        self._basin, self._fits = (0, b""), dict[object, _Fit]()

    def region(
        self,
        points: Points,
        losses: Array,
        constraints: Mapping[str, Array],
        pending: Points,
        least: float,
    ) -> Region | None:
        """Around the best of the latest basin, once that has `least` losses and they differ.

        A constraint is NaN for a trial that did not set it.
        """
        size, works = len(self.prior.dimensions), _without_outliers(losses)
        feasible = works & ~np.any([each > 0 for each in constraints.values()], 0)
        if not feasible.any():
            return None
        losses = losses.clip(losses[works].min(), losses[works].max())
        losses = np.ldexp(losses, -np.frexp(np.abs(losses).max())[1])  # so that none overflows
        standing = np.where(feasible, losses, losses.max())
        first = basin_start(standing, PATIENCE + PATIENCE_A_PARAMETER * size)
        if len(losses) - first < least or not feasible[first:].any():
            return None
        best = first + np.where(feasible, losses, np.inf)[first:].argmin()
        # The surface keeps to the best config's branch: the trials that used the same keys.
        unused, used = conditions(points[first:], self.prior.grids), np.isfinite(points)
        rows = first + np.flatnonzero((used[first:] == used[best]).all(1))
        if len(rows) < min(least, used[best].sum() + 2):
            return None
        origin = self.features.own(points[best, None])[0]
        offsets, waiting = self.features.own(points) - origin, self.features.own(pending) - origin
        if (basin := (first, used[best].tobytes())) != self._basin:
            self._basin, self._fits = basin, {}

        def fitted(
            name: object, among: Indices, values: Array, pending: Array, turns: bool
        ) -> Found:
            fit = self._fits.setdefault(name, _Fit(self))
            return (
                fit.surface(offsets[among], values[among], pending, turns) if len(among) else None
            )

        # A cliff would spoil the surface, so failures have one of their own.
        if (found := fitted(0, sound := rows[works[rows]], losses, waiting, True)) is None:
            return None
        failures = fitted(1, rows, (~works).astype(float), waiting[:0], False)
        near, limits = sound[found[1]], []
        for key, values in constraints.items():
            given = rows[_without_outliers(np.nan_to_num(values[rows], nan=np.inf, posinf=np.inf))]
            if limit := fitted(key, given, values, waiting[:0], True):
                limits.append((limit[0], limit[0].target(boundary(values[given]))))
        return Region(
            self.features,
            found[0],
            failures and failures[0],
            limits,
            origin,
            points[near],
            feasible[near],
            unused,
            used[first:],
        )


class _Fit:
    """Each fit starts from the last, which is what makes it quick."""

    def __init__(self, model: LocalModel) -> None:
        self.groups, self.ordered = model.groups, len(model.features.ordered)
        size = len(model.prior.dimensions)
        self.most = min(LEAST_NEIGHBOURS + NEIGHBOURS_A_PARAMETER * size, MOST_NEIGHBOURS)
        self._shape: Shape | None = None
        self._count = 0

    def surface(self, offsets: Array, values: Array, pending: Array, may_turn: bool) -> Found:
        """Through the nearest `offsets`, with their indices, if their values differ."""
        if values.min() == values.max():
            return None
        shape = self._shape or Shape(np.diag(np.exp(-usual_logs(offsets, self.groups))))
        near = np.argsort(np.square(offsets @ shape.metric.T).sum(1), kind="stable")[: self.most]
        count, offsets, values = len(values), offsets[near], values[near]
        if values.min() == values.max():
            return None
        if self._shape is None or count - self._count >= len(near) / REFITS:
            turns = may_turn and 1 < self.ordered <= len(near) / NEIGHBOURS_TO_TURN
            if not turns:  # an outlier may have left too few
                shape = replace(shape, metric=np.diag(np.linalg.norm(shape.metric, axis=0)))
            steps = FIT_STEPS * (1 if self._shape else 3)
            shape = fit_shape(offsets, values, self.groups, self.ordered * turns, shape, steps)
            self._shape, self._count = shape, count
        return Surface(shape, np.concatenate([offsets, pending[: self.most]]), values), near


def _without_outliers(losses: Array) -> Mask:
    """Which are finite, and below any great leap from the usual first losses, as to a penalty."""
    if not (finite := np.isfinite(losses)).any():
        return finite
    excess = np.where(finite, losses / 2 - losses[finite].min() / 2, np.inf)
    usual = np.quantile(excess[finite][:FIRST_LOSSES], 0.5, method="lower")
    upper = np.sort(excess[finite & (excess >= usual)])
    leaps = upper[:-1][(upper[1:] / LEAP > upper[:-1]) & (upper[:-1] > 0)]
    kept: Mask = finite & (excess <= leaps.min(initial=np.inf))
    return kept
