"""The default sampler: configs with the greatest expected improvement under the fitted model.

As far as the surface near the best config is trusted, they come from there. The rest come from the
whole space, where a model is wrong in ways that it cannot see. So half of those are only its pick
of a few drawn ones, and some are just drawn.
"""

from collections.abc import Sequence

import numpy as np

from hpo.samplers.base import Known, SamplerBudget
from hpo.samplers.gp.acquisition import INSIDE, Forecast, unfounded_bounds
from hpo.samplers.gp.kernel import Array
from hpo.samplers.gp.model import CurveModel
from hpo.samplers.prior import Points
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial, derive_seed

STARTUP_SHARE, LEAST_STARTUP, STARTUP_A_PARAMETER = 0.22, 5, 10
SPARE_DRAWS, MOST_DRAWS = 4, 20
JUST_DRAWN, PICKED, FEW = 0.1, 0.5, 50
DRAWN, NEARBY, REFINED, REFINEMENTS = 100, 100, 50, 3
FADING = 6  # trials, after which earlier studies make half of the proposals
# On a rough problem their favourite may be a poor place, so most of those are their pick of a few.
FAVOURITE_EVERY, EARLIER_FEW = 3, 15
EVIDENCE = 0.5  # standard deviations
REACH = 0.1, 1.5  # of a variation, in the prior's spreads
LEAST_DOUBT, DOUBTED_AFTER = 0.05, 8  # the share of draws that ignore a prior, and when it may grow


class FittedSampler:
    def __init__(self, spec: StudySpec, worker: int = 0, known: Known | None = None) -> None:
        self.model, self.worker = CurveModel(spec, known), worker
        self.prior = self.model.prior
        self.design = min(len(self.prior.dimensions) + SPARE_DRAWS, MOST_DRAWS)
        """How many whole trials are drawn before a surface is fitted to them."""
        self._last: tuple[Forecast, Points] | None = None

    def startup(self, budget: SamplerBudget) -> float:
        """How many configs are drawn before the model proposes any."""
        size, spec = len(self.prior.dimensions), self.model.spec
        # First looks that are cheap are worth more of.
        looks = (spec.steps or 1) / next(iter(spec.pruning_rungs), spec.steps or 1)
        most = min(STARTUP_A_PARAMETER * size + 2, self.design * looks)
        return min(max(STARTUP_SHARE * budget.configs, LEAST_STARTUP), most)

    def candidates(
        self, trials: Sequence[Trial], generator: np.random.Generator, budget: SamplerBudget
    ) -> Points:
        transfer = self.model.transfer
        # No config is nearer to every optimum than the middle. It follows earlier studies' best.
        if bool(transfer) <= len(trials) <= 1 and not self.prior.informed.any():
            middle = self.prior.rounded(self.prior.centre[None])
            return np.concatenate([middle, self._draw(FEW, generator, None)])
        if transfer and (points := self._from_earlier(trials, generator)) is not None:
            return points
        startup, share = self.startup(budget), generator.random()
        # The region sees only the trials that ran to their end.
        scored = [t.state == "COMPLETE" for t in trials if t.rungs or t.state == "COMPLETE"]
        one_best = not self.model.spec.others
        if one_best and len(trials) >= startup and share * len(scored) < sum(scored):
            region = self.model.region(trials, min(self.design, startup))
            if region and generator.random() < region.trust:
                return region.candidates(
                    generator, self.model.log_cost(trials if budget.timed else [])
                )
        turn = generator.random()
        drawn = len(trials) < startup or turn < JUST_DRAWN
        may_doubt = self.prior.informed.any() and len(trials) > DOUBTED_AFTER
        is_asked = may_doubt or budget.timed or not drawn
        forecast = self.model.forecast(trials, budget.timed) if is_asked else None
        if drawn or forecast is None:
            return self._draw(FEW, generator, forecast)
        if turn < JUST_DRAWN + PICKED:
            return _ranked(forecast, self._draw(FEW, generator, forecast))[0]
        return self.search(forecast)

    def search(self, forecast: Forecast) -> Points:
        """The most promising configs that can be found, in order."""
        if self._last is None or self._last[0] is not forecast:
            seed = derive_seed(self.model.spec.search.seed, "search", self.worker, forecast.begun)
            generator = np.random.default_rng(seed)
            leaders = forecast.leaders(generator)
            leaders = np.where(np.isnan(leaders), self.prior.draw(len(leaders), generator), leaders)
            first = self._draw(DRAWN, generator, forecast), self._near(leaders, NEARBY, generator)
            points, log_ei = _ranked(forecast, np.concatenate(first))
            for _ in range(REFINEMENTS):
                more, theirs = _ranked(forecast, self._near(points, REFINED, generator))
                log_ei = np.concatenate([log_ei, theirs])
                order = np.argsort(-log_ei, kind="stable")
                points, log_ei = np.concatenate([points, more])[order], log_ei[order]
            unfounded = np.isin(points, (0, 1))
            # This model is coarse: the loss must fall towards a bound, and be higher in the middle.
            unfounded[0] = unfounded_bounds(points[0], forecast.gains, 0)
            unfounded[0] |= unfounded_bounds(points[0], forecast.gains, EVIDENCE, 0.5)
            inside = np.abs(points - generator.uniform(0, INSIDE, points.shape))
            self._last = forecast, self.prior.rounded(np.where(unfounded, inside, points))
        return self._last[1]

    def _from_earlier(
        self, trials: Sequence[Trial], generator: np.random.Generator
    ) -> Points | None:
        """What the earlier studies would try next, as often as they are trusted. That fades as the
        study's own model takes over, in which they remain as a trend."""
        transfer, curves = self.model.transfer, self.model.curves(trials)
        trust, tried = self.model.trust(curves), self.model.points([c.config_id for c in curves])
        if generator.random() * (1 + (len(curves) / FADING) ** 4) > transfer.kept(trust):
            return None

        def ranked(points: Points) -> Points:
            return points[np.argsort(-transfer.gains(points, tried, trust), kind="stable")]

        if len(curves) % FAVOURITE_EVERY:
            return ranked(self._draw(EARLIER_FEW, generator, None))
        best = transfer.best()
        points = np.where(np.isnan(best), self.prior.draw(len(best), generator), best)
        points = ranked(self.prior.rounded(points))
        for _ in range(2):
            points = ranked(
                np.concatenate([points[:NEARBY], self._near(points, NEARBY, generator)])
            )
        return points

    def _draw(
        self, count: int, generator: np.random.Generator, forecast: Forecast | None
    ) -> Points:
        """Points from the prior, or from anywhere as often as the trials put it in doubt."""
        believed = self.prior.draw(count, generator)
        doubt = max(LEAST_DOUBT, forecast.doubt if forecast else 0)
        anywhere = generator.random((count, 1)) < doubt
        points = self.prior.rounded(np.where(anywhere, generator.random(believed.shape), believed))
        if forecast is None or not (costs := forecast.log_cost(points)).any():
            return points
        # Dear configs are drawn less often, in proportion, so that each region gets equal time.
        return points[np.argsort(costs - generator.gumbel(size=count))[: count // 4]]

    def _near(self, ranked: Points, count: int, generator: np.random.Generator) -> Points:
        """Variations on the first few of `ranked`, small and large."""
        parents = ranked[np.minimum(generator.geometric(0.25, count), len(ranked)) - 1]
        moved = generator.random(parents.shape) < generator.uniform(0.1, 1, (count, 1))
        moved[np.arange(count), generator.integers(parents.shape[1], size=count)] = True
        reach = np.exp(generator.uniform(np.log(REACH[0]), np.log(REACH[1]), (count, 1)))
        steps = reach * self.prior.steps(count, generator)
        # A choice has no neighbours: it stays, or becomes any other.
        switch = (generator.random(parents.shape) < 0.3) * (generator.random(steps.shape) - parents)
        steps = np.where(self.prior.choices, switch, steps)
        return self.prior.rounded((parents + moved * steps).clip(0, 1))


def _ranked(forecast: Forecast, points: Points) -> tuple[Points, Array]:
    log_ei = forecast.log_ei_of_new(points)
    order = np.argsort(-log_ei, kind="stable")
    return points[order], log_ei[order]
