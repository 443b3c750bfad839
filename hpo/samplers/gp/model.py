"""The fitted model of a study: what any config, or any unfinished trial, would score at its end.

That is a pure function of the trials. The kernel is fitted when the number of configs passes a
milestone, and only to what was known then, so every worker has the same one and can keep it.
Near the best config it also has a finer surface, in `local`.
"""

import math
from collections.abc import Sequence

import numpy as np

from hpo.samplers.gp import observations
from hpo.samplers.gp.acquisition import Forecast, LogCost
from hpo.samplers.gp.features import Features
from hpo.samplers.gp.kernel import Array, Inputs, Kernel, Posterior, fit
from hpo.samplers.gp.local import LocalModel
from hpo.samplers.gp.observations import Curve
from hpo.samplers.gp.region import Region
from hpo.samplers.prior import Points, Prior
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial, derive_seed

MOST_OBSERVATIONS, MOST_FITTED = 300, 220  # these bound a decision's time
MILESTONES = 1.3  # each is this many times the last
MEAN_MARGIN = 0.45  # in standard scores


class CurveModel:
    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.prior = spec, Prior(spec)
        self.features, self.progress = Features(self.prior), observations.progress(spec)
        self.end = len(self.progress) - 1
        self._local = LocalModel(self.features)
        self._skipped = len(spec.rungs) - self.end
        self._known: dict[int, tuple[Trial, Curve, Points]] = {}
        self._fitted: tuple[int, Kernel] | None = None
        self._last: tuple[object, Forecast] | None = None

    def forecast(self, trials: Sequence[Trial], timed: bool = False) -> Forecast | None:
        """The model's forecast, or None until a trial has a value. Seconds count if `timed`."""
        trials = [trial for trial in trials if trial.state != "LOST"]
        curves = sorted(map(self._curve, trials))
        running = [t.config_id for t in trials if t.state in ("RUNNING", "WAITING")]
        if self._last is None or self._last[0] != (curves, running, timed):
            kept = observations.subset(curves, MOST_OBSERVATIONS)
            if not (kept and self.prior.dimensions):
                return None
            begun, config_ids = curves[-1].config_id + 1, [each.config_id for each in kept]
            rows = self._rows(kept, [self._known[each][1] for each in running])
            generator = np.random.default_rng(derive_seed(self.spec.search.seed, "margin", begun))
            forecast = Forecast(
                process=Posterior(self._kernel(curves, begun), *rows),
                features=self.features,
                progress=self.progress,
                config_ids=np.array(config_ids),
                points=self.points(config_ids),
                ended=np.array([each.levels[-1] == self.end for each in kept]),
                begun=begun,
                margin=generator.exponential(MEAN_MARGIN),
                log_cost=self.log_cost(trials if timed else []),
            )
            self._last = (curves, running, timed), forecast
        return self._last[1]

    def region(self, trials: Sequence[Trial], least: float) -> Region | None:
        """The surface near the best of the trials that ran to their end, if `least` have."""
        curves = sorted(self._curve(trial) for trial in trials if trial.state != "LOST")
        ended = [each for each in curves if each.levels[-1:] == (self.end,)]
        running = [t.config_id for t in trials if t.state in ("RUNNING", "WAITING")]
        points, losses = self.points([c.config_id for c in ended]), [c.losses[-1] for c in ended]
        return self._local.region(points, np.array(losses), self.points(running), least)

    def points(self, config_ids: Sequence[int]) -> Points:
        rows = [self._known[each][2] for each in config_ids]
        return np.array(rows).reshape(len(rows), len(self.prior.dimensions))

    def _curve(self, trial: Trial) -> Curve:
        known = self._known.get(trial.config_id)
        if known is None or known[0] is not trial:
            curve = observations.curve_of(trial, self.spec, self._skipped, self.end)
            point = self.features.point(trial.params or trial.proposal)
            known = self._known[trial.config_id] = trial, curve, point
        return known[1]

    def _kernel(self, curves: Sequence[Curve], begun: int) -> Kernel:
        milestone = math.ceil(MILESTONES ** math.floor(math.log(begun, MILESTONES)))
        if self._fitted is None or self._fitted[0] != milestone:
            then = observations.subset([each.before(milestone) for each in curves], MOST_FITTED)
            usual, groups = self.features.usual_lengths, self.features.groups
            self._fitted = milestone, fit(*self._rows(then, []), usual, groups)
        return self._fitted[1]

    def _rows(self, curves: Sequence[Curve], pending: Sequence[Curve]) -> tuple[Inputs, Array]:
        """A row for each value, and then one for the next that each running trial will report."""
        counts = [len(each.levels) for each in curves] + [1] * len(pending)
        levels = [level for each in curves for level in each.levels]
        levels += [min(len(each.levels), self.end) for each in pending]
        owners = [each.config_id for each in (*curves, *pending)]
        points = self.points(owners).repeat(counts, 0)
        features, trend = self.features.of(points), self.features.unlikeliness(points)
        inputs = Inputs(features, trend, self.progress[levels], np.repeat(owners, counts))
        losses = np.array([loss for each in curves for loss in each.losses])
        return inputs, observations.targets(losses)

    def log_cost(self, trials: Sequence[Trial]) -> LogCost:
        """A ridge regression of the log of a step's seconds."""
        timed = [t for t in trials if t.seconds > 0 and t.steps_taken and not t.failed]
        if not timed:
            return lambda points: np.zeros(len(points))
        features = self.features.of(self.points([trial.config_id for trial in timed]))
        logs, centre = np.log([t.seconds / t.steps_taken for t in timed]), features.mean(0)
        features -= centre
        slopes = np.linalg.solve(features.T @ features + np.eye(len(centre)) / 2, features.T @ logs)
        return lambda points: (self.features.of(points) - centre) @ slopes
