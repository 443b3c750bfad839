"""The trust region: where, around the best config, its surface expects most improvement."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from hpo.samplers.gp.acquisition import INSIDE, LogCost, log_improvement, unfounded_bounds
from hpo.samplers.gp.features import Features, as_used
from hpo.samplers.gp.kernel import Array, Indices, Mask
from hpo.samplers.gp.surface import Surface
from hpo.samplers.prior import Points, folded

DRAWN, POLISH_STEPS = 120, 25
RADII = 0.05, 2.0  # in the neighbours' median distance
RISK, HALVINGS = 0.3, 6  # the chance of failing that is taken, and the tries at getting below it
TRIALS_A_KEY, MOST_SHARE = 8, 0.8  # after which other basins have had their chance
TIES = 10  # if one in this many of the neighbours' losses repeats another, none is trusted
EVIDENCE = 2.0  # standard deviations by which a bound must beat what lies just inside it


class Region:
    def __init__(
        self,
        features: Features,
        surface: Surface,
        failures: Surface | None,
        limits: list[tuple[Surface, float]],
        origin: Array,
        points: Points,
        feasible: Mask,
        unused: list[tuple[int, int, Points]],
        used: Mask,
    ) -> None:
        """`limits` are the constraints, each with where on its surface it is broken. `unused` are
        the space's `conditions`, and `used` the keys of each trial so far."""
        self.features, self.surface, self.origin, self.unused = features, surface, origin, unused
        self.prior, self.ordered = features.prior, features.ordered
        self.failures, self.limits = failures, limits
        self.best = int(np.where(feasible, surface.means, np.inf).argmin())
        self.centre, self.goal = points[self.best], surface.means[self.best]
        movable = np.isfinite(self.centre) & (self.prior.choices == 0)
        explored = min(1 - TRIALS_A_KEY * len(movable) / len(used), MOST_SHARE) * movable.any()
        share = max((movable & used.all(0)).mean() ** 2, explored)
        self.trust = float(share * max(1 - TIES * surface.ties, 0))
        """The share of proposals that it deserves. A choice, or a key that comes and goes, leads
        to basins that it does not see, which need trials first. Ties mean plateaus, on which its
        steps are wasted."""

    def candidates(self, generator: np.random.Generator, log_cost: LogCost) -> Points:
        """By expected improvement for their cost, within a radius that is drawn anew each time."""
        prior, ordered, scaled = self.prior, self.ordered, self.surface.scaled
        drawn = prior.draw(1, generator)[0]
        centre = np.where(np.isnan(self.centre), drawn, self.centre.clip(0, 1))
        apart = np.median(np.square(scaled - scaled[self.best]).sum(1)) / max(len(ordered), 1)
        radius = max(apart**0.5, 1e-12) * np.exp(generator.uniform(*np.log(RADII)))
        metric = self.surface.shape.metric[: len(ordered), : len(ordered)]
        steps = generator.uniform(-1, 1, (DRAWN, len(ordered)))
        steps *= radius * np.exp(generator.uniform(-2.5, 0, (DRAWN, 1)))
        points = np.tile(centre, (DRAWN, 1))
        points[:, ordered] = folded(centre[ordered] + np.linalg.solve(metric, steps.T).T)
        # Choices, and numbers with few values, also jump: a step may be too short to move them.
        few = np.array([len(grid) > 0 for grid in prior.grids])
        draws = generator.random(points.shape) * few.sum()
        jumps = few & (draws < generator.uniform(0, 2, (DRAWN, 1)))
        points = prior.rounded(np.where(jumps, generator.random(points.shape), points))
        branches = np.isnan(as_used(points := np.concatenate([points, [centre]]), self.unused))
        points = points[(branches == branches[-1]).all(1)]
        mean, deviation = self.surface.predict(self._offsets(points))
        unit = deviation.max()
        log_ei = log_improvement((mean - self.goal) / unit, deviation / unit) - log_cost(points)
        for surface, limit in self.limits:
            mean, deviation = surface.predict(self._offsets(points))
            log_ei += log_ndtr(((limit - mean) / deviation).clip(-1e3))
        order = np.lexsort((-log_ei, self._fails(points)))
        top = points[order[0]]
        free = np.flatnonzero(~(few | np.isnan(self.centre))[ordered])
        if not len(free):
            return np.asarray(points[order])
        costs = log_cost(np.concatenate([[top], top + np.eye(len(top))[ordered[free]]]))
        polished = self._polished(top, centre, free, metric[:, free], radius, costs[1:] - costs[0])
        unfounded = unfounded_bounds(polished, self._gains, EVIDENCE) & ~few
        inward = np.where(centre == polished, np.abs(polished - INSIDE), centre) - polished
        polished += unfounded * inward * generator.uniform(0.01, 1, len(polished))
        # Towards the edge of what works, by halves.
        back = np.tile(polished, (HALVINGS, 1))
        shares = 1 - 0.5 ** np.arange(HALVINGS)
        back[:, ordered[free]] += np.outer(shares, (centre - polished)[ordered[free]])
        return np.concatenate([back[~self._fails(back)][:1], points[order]])

    def _fails(self, points: Points) -> Mask:
        if (failures := self.failures) is None:
            return np.zeros(len(points), bool)
        fails: Mask = failures.predict(self._offsets(points))[0] > RISK * failures.highest
        return fails

    def _offsets(self, points: Points) -> Array:
        return self.features.own(np.where(np.isnan(self.centre), np.nan, points)) - self.origin

    def _polished(
        self,
        point: Points,
        centre: Points,
        free: Indices,
        metric: Array,
        radius: float,
        costs: Array,
    ) -> Points:
        """`point`, with its `free` features moved up the gradient, along the metric's own axes.

        `costs` are the slopes of the log of a trial's cost.
        """
        columns, offset = self.ordered[free], self._offsets(point[None])[0]
        _, inverse_lengths, axes = np.linalg.svd(metric, full_matrices=False)
        reach = axes.T * np.minimum(radius / inverse_lengths, 1)
        base = offset[free] - point[columns]

        def loss_and_gradient(step: Array) -> tuple[float, Array]:
            reached = centre[columns] + reach @ step
            offset[free] = base + (inside := reached.clip(0, 1))
            mean, deviation, by_mean, by_deviation = self.surface.slopes(offset)
            z = max((self.goal - mean) / deviation, -1e3)
            log_ei = log_improvement(np.array([-z]), np.ones(1))[0]
            density = np.exp(-z * z / 2 - log_ei) / (2 * np.pi) ** 0.5
            gradient = (np.exp(log_ndtr(z) - log_ei) * by_mean - density * by_deviation) / deviation
            loss = -log_ei - np.log(deviation) + costs @ (inside - centre[columns])
            for surface, limit in self.limits:
                mean, deviation, by_mean, by_deviation = surface.slopes(offset)
                log_chance = log_ndtr(z := max((limit - mean) / deviation, -1e3))
                hazard = np.exp(-z * z / 2 - log_chance) / (2 * np.pi) ** 0.5
                loss -= log_chance
                gradient += hazard * (by_mean + z * by_deviation) / deviation
            return loss, ((gradient[free] + costs) * (reached == inside)) @ reach

        start = np.linalg.solve(reach, (point - centre)[columns]).clip(-1, 1)
        options, bounds = {"maxfun": POLISH_STEPS, "ftol": 1e-4, "maxls": 8}, [(-1, 1)] * len(free)
        found = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options)
        point = point.copy()
        point[columns] = (centre[columns] + reach @ found.x).clip(0, 1)
        return point

    def _gains(self, points: Points) -> Array:
        return self.surface.gains(self._offsets(points))
