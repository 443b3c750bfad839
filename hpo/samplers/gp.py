"""A Gaussian process over a config and a rung, which predicts the loss at the last step.

Optuna's own GP ignores pruned trials, takes seconds a proposal, and knows no budgets. Here every
rung that a trial reached is an observation. Each rung has its own level, and what a config gains
at one rung carries over to the next only in part, so rungs inform each other without being equals.
"""

from collections.abc import Sequence

import numpy as np

from hpo.samplers.base import Room
from hpo.samplers.prior import Points, Prior
from hpo.study.ranking import rank_key
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

STARTUP_TRIALS = 16
MAX_TRIALS = 300  # the best and the newest; this bounds a proposal's time
CARRY_OVER = 0.96  # the correlation between a config's effects at budgets a factor of e apart
NOISE = 0.1  # of a good config's loss, as a share of the variance between configs
IRREGULAR = 1.5  # the variance of what slopes and bowls do not explain
BELIEF = 4.0  # the prior's depth, in standard deviations between configs; trials can outweigh it
EXPLORATION = 0.85  # standard deviations of optimism

CANDIDATES = 300
LEAPS = 0.05, 0.7  # the least and greatest share of a trial's dimensions that a candidate changes
NUDGES = 0.03, 0.25  # the same, when the best candidates are refined
REFINEMENTS = 3
IN_FAMILY = 0.3  # how much less often a member of a family moves, as they may be half the space


class GPSampler:
    def __init__(self, spec: StudySpec, prior: Prior) -> None:
        self.spec, self.prior = spec, prior
        self.budgets = np.log([*spec.rungs, spec.steps or 1 + max(spec.rungs, default=0)])
        self.points: dict[int, Points] = {}

    def candidates(
        self, trials: Sequence[Trial], generator: np.random.Generator, room: Room
    ) -> Points | None:
        """Points from the prior and near the best trials, the most promising first."""
        finished = [trial for trial in trials if trial.finished or trial.paused]
        if len(finished) < STARTUP_TRIALS:
            return None
        order = sorted(finished, key=lambda trial: rank_key(self.spec, trial))
        best = order[: MAX_TRIALS // 3]
        newest = sorted(order[len(best) :], key=lambda trial: -trial.config_id)
        kept = best + newest[: MAX_TRIALS - len(best)]
        for trial in kept:
            if trial.config_id not in self.points:
                point = self.prior.point(trial.params)  # a key that it did not use has no effect
                self.points[trial.config_id] = np.where(np.isnan(point), self.prior.centre, point)
        points = np.array([self.points[trial.config_id] for trial in kept])
        owner, rung, loss = self._observations(kept)

        apart = np.abs(self.budgets[:, None] - self.budgets)
        carried = CARRY_OVER**apart
        gram = self._kernel(points, points)[np.ix_(owner, owner)] * carried[np.ix_(rung, rung)]
        # How bad a bad config is says little about the good ones, so it counts as noisier.
        gram += 10.0 * (rung[:, None] == rung) + np.diag(NOISE * (1 + 1.5 * loss.clip(0) ** 2))
        inverse = np.linalg.inv(gram)

        surprise = inverse @ (loss - self._believed(points)[owner])

        def ranking(options: Points, optimism: float) -> Points:
            cross = self._kernel(options, points)[:, owner] * carried[-1, rung]
            bound = self._believed(options) + cross @ surprise
            if optimism:
                variance = (self._features(options) ** 2).sum(1) + IRREGULAR
                bound -= optimism * np.sqrt((variance - (cross @ inverse * cross).sum(1)).clip(0))
            ordered: Points = options[np.argsort(bound)]
            return ordered

        leaders = ranking(points, optimism=0)  # by prediction, which discounts a lucky trial
        nearby = self._near(leaders, CANDIDATES, LEAPS, generator)
        fresh = self.prior.rounded(self.prior.draw(CANDIDATES // 3, generator))
        options = ranking(np.concatenate([nearby, fresh]), EXPLORATION)
        for _ in range(REFINEMENTS):
            nearby = self._near(options, CANDIDATES // 2, NUDGES, generator)
            options = ranking(np.concatenate([options[:30], nearby]), EXPLORATION)
        return options

    def _near(
        self, ranked: Points, count: int, moves: tuple[float, float], generator: np.random.Generator
    ) -> Points:
        """Variations on the first few of `ranked`."""
        parents = ranked[np.minimum(generator.geometric(0.2, count), len(ranked)) - 1]
        chance = generator.uniform(*moves, (count, 1)) * np.where(
            self.prior.in_family, IN_FAMILY, 1
        )
        moved = generator.random(parents.shape) < chance
        steps = self.prior.steps(count, generator)
        if self.prior.choices.any():
            steps = np.where(self.prior.choices, generator.random(steps.shape) - parents, steps)
        return self.prior.rounded((parents + moved * steps).clip(0, 1))

    def _believed(self, points: Points) -> Points:
        """The loss before any trial: a bowl around the prior's centre."""
        z = self.prior.standardise(points) * self.prior.informed
        believed: Points = BELIEF * (np.sqrt(1 + z**2) - 1).mean(1)
        return believed

    def _observations(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray, Points]:
        """Whose each observation is, its rung, and its loss in robust standard units."""
        rows = []
        for owner, trial in enumerate(trials):
            seen = [np.nan] * len(self.budgets) if trial.value is None else list(trial.rungs)
            seen = seen[: len(self.budgets) - (trial.value is not None)] or [trial.value or 0.0]
            if trial.state == "COMPLETE" and trial.value is not None:
                seen += [trial.value] * (len(self.budgets) - len(seen))
            rows += [(owner, rung, value) for rung, value in enumerate(seen)]
        owners, rungs, values = map(np.array, zip(*rows, strict=True))
        failed, losses = np.isnan(values), self._losses(values)
        for rung in set(rungs.tolist()):
            here = rungs == rung
            sound = losses[here & ~failed]
            losses[here] -= np.median(sound) if len(sound) else losses[here][0] - 1
        first = np.abs(losses[rungs == 0])  # over half of these are 0 if most trials tie
        spread = 1.5 * (np.median(first) or first.mean() or 1) + 1e-9
        # A disaster says "not here", and should not say it louder than everything else together.
        return owners, rungs, np.minimum(losses / spread, 3.0)

    def _losses(self, values: Points) -> Points:
        """On a log scale, so that good values are told apart. A NaN is a failure, and the worst."""
        metric = self.spec.metric
        losses = np.array([metric.loss(value) for value in values])
        known = [*map(metric.loss, metric.bounds)] if metric.bounds else losses[~np.isnan(losses)]
        best, worst = min(known, default=0), max(known, default=1)
        # With no bounds, the median sets the scale, which one huge loss would otherwise do.
        scale = worst - best if metric.bounds or not len(known) else 10 * (np.median(known) - best)
        logs: Points = np.log((np.nan_to_num(losses, nan=worst) - best) / (scale or 1) + 0.01)
        return logs

    def _features(self, points: Points) -> Points:
        """A slope and a bowl along each dimension, and along each family's trend."""
        z = self.prior.standardise(points)
        families = self.prior.families
        trends = z @ families.T / families.sum(1)
        singles = z[:, self.prior.in_family] * 0.2
        axes = np.concatenate([trends, singles], 1)
        bowls = np.sqrt(1 + axes**2) - 1
        category = self.prior.category(points)
        one_hot = [
            2 * np.eye(n)[category[:, i].astype(int)] for i, n in enumerate(self.prior.choices) if n
        ]
        features: Points = np.concatenate([axes, 1.5 * bowls, *one_hot], 1) / np.sqrt(len(families))
        return features

    def _kernel(self, a: Points, b: Points) -> Points:
        left, right = self._features(a), self._features(b)
        inner = left @ right.T
        distance = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * inner
        kernel: Points = inner + IRREGULAR * np.exp(-distance / 2)
        return kernel
