"""Configs as the fitted model sees them."""

import math
from collections.abc import Sequence

import numpy as np

from hpo.samplers.gp.kernel import Array
from hpo.samplers.prior import Points, Prior
from hpo.study.space import Params, Range

LENGTH = 0.45  # the usual length is this times the root of the number of parameters
IN_FAMILY = 3.0  # a family's mean has a feature, and each member's own is this much longer
OUTSIDE = 1.0  # how far beyond a narrowed range an earlier trial is still placed, in its lengths


class Features:
    def __init__(self, prior: Prior) -> None:
        self.prior, counts = prior, prior.choices
        members = prior.families[prior.families.sum(1) > 1]
        self.means = members / members.sum(1, keepdims=True)
        self.unordered = np.flatnonzero(counts)
        self.ordered = np.flatnonzero(counts == 0)
        choices = np.repeat(self.unordered, counts[self.unordered])
        self.groups = np.concatenate([self.ordered, choices, len(counts) + np.arange(len(members))])
        """Which length each feature has."""
        self.width = len(self.groups) - len(members)
        relative = np.concatenate([np.where(prior.in_family, IN_FAMILY, 1), np.ones(len(members))])
        self.usual_lengths = LENGTH * math.sqrt((relative**-2).sum()) * relative

    def point(self, params: Params) -> Points:
        """A config's positions: NaN for an unused key, and past the ends of a narrowed range."""
        point = self.prior.point(params)
        for index, (key, each) in enumerate(self.prior.dimensions.items()):
            value = params.get(key)
            if isinstance(each, Range) and isinstance(value, int | float) and not each.holds(value):
                try:
                    point[index] = min(max(each.position(value), -OUTSIDE), 1 + OUTSIDE)
                except ValueError:  # beyond where a log spacing reaches
                    point[index] = -OUTSIDE if value < each.low else 1 + OUTSIDE
        return point

    def of(self, points: Points) -> Array:
        """`[points, features]`. An unused key lies in the middle, or as far from every choice."""
        centred = np.where(np.isnan(points), 0, points - 0.5)
        columns = [centred[:, self.ordered]]
        for index in self.unordered:
            count = self.prior.choices[index]
            columns.append((np.floor(points[:, index, None] * count) == np.arange(count)) / 2)
        return np.concatenate([*columns, centred @ self.means.T], 1)

    def own(self, points: Points) -> Array:
        """Without the families' means, which a metric that can turn has no need of."""
        return self.of(points)[:, : self.width]

    def unlikeliness(self, points: Points) -> Array:
        """How far each lies from the prior's centre: 0 with no prior, and about 1 for its draws."""
        prior = self.prior
        if not prior.informed.any():
            return np.zeros(len(points))
        z = prior.standardise(np.where(np.isnan(points), prior.centre, points))
        distance: Array = 2 * np.log1p(z[:, prior.informed] ** 2).mean(1)
        return distance


def conditions(points: Points, grids: Sequence[Points]) -> list[tuple[int, int, Points]]:
    """When a key goes unused, as far as trials have shown: (key, parent, the parent's values).

    An objective never declares that, so it is read off the trials for every kind of learner.
    """
    found, unused = [], np.isnan(points)
    parents = [index for index, grid in enumerate(grids) if len(grid)]
    for key in np.flatnonzero(unused.any(0) & ~unused.all(0)).tolist():
        best = 0.0, 0, points[0, :0]
        for parent in set(parents) - {key}:
            column = points[:, parent]
            values = np.setdiff1d(column[unused[:, key]], column[~unused[:, key]])
            values = values[~np.isnan(values)]
            if len(values) and (each := np.isin(column, values).sum() / len(values)) > best[0]:
                best = each, parent, values
        if best[0] > 1:
            found.append((key, *best[1:]))
    return found


def as_used(points: Points, unused: Sequence[tuple[int, int, Points]]) -> Points:
    """`points`, with NaN where by those `conditions` a key is unused, and not to be explored."""
    used = points.copy()
    for key, parent, values in unused:
        used[(points[:, parent, None] == values).any(1), key] = np.nan
    return used
