"""The fitted model of a study: what any config, or any unfinished trial, would score at its end.

That is a pure function of the trials. The kernel is fitted when the number of configs passes a
milestone, and only to what was known then, so every worker has the same one and can keep it.
Near the best config it also has a finer surface, in `local`.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpo.samplers.base import Known
from hpo.samplers.gp import observations
from hpo.samplers.gp.acquisition import Forecast, LogCost
from hpo.samplers.gp.budgets import SURE, Side
from hpo.samplers.gp.features import Features
from hpo.samplers.gp.kernel import Array, Indices, Inputs, Kernel, Posterior, fit
from hpo.samplers.gp.local import LocalModel
from hpo.samplers.gp.observations import Curve, Scale
from hpo.samplers.gp.region import Region
from hpo.samplers.gp.transfer import Transfer
from hpo.samplers.prior import Points, Prior
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial, derive_seed

MOST_OBSERVATIONS, MOST_FITTED = 300, 220  # these bound a decision's time
MILESTONES = 1.3  # each is this many times the last
MEAN_MARGIN = 0.45  # in standard scores

Rows = Callable[[Sequence[Curve]], tuple[Inputs, Array]]


class CurveModel:
    def __init__(self, spec: StudySpec, known: Known | None = None) -> None:
        self.spec, self.prior, self.known = spec, Prior(spec), known
        self.features, self.progress = Features(self.prior), observations.progress(spec)
        self.end = len(self.progress) - 1
        self.transfer = Transfer(spec, self.features)
        self._local = LocalModel(self.features)
        self._skipped = len(spec.rungs) - self.end
        self._known: dict[int, tuple[Trial, Curve, Points]] = {}
        self._fitted: dict[object, tuple[int, Kernel]] = {}  # by objective or constraint
        self._last: tuple[object, Forecast] | None = None

    def forecast(self, trials: Sequence[Trial], timed: bool = False) -> Forecast | None:
        """The model's forecast, or None until a trial has a value. Seconds count if `timed`."""
        trials = [trial for trial in trials if trial.state != "LOST"]
        curves = sorted(map(self._curve, trials))
        running = [t.config_id for t in trials if t.state in ("RUNNING", "WAITING")]
        seen = curves, running, timed, [len(trial.constraints) for trial in trials]
        if self._last is None or self._last[0] != seen:
            kept = observations.subset(curves, MOST_OBSERVATIONS)
            if not (kept and self.prior.dimensions):
                return None
            begun, config_ids = curves[-1].config_id + 1, [each.config_id for each in kept]
            inputs, targets = self._rows(kept, [self._known[each][1] for each in running])
            losses = np.array([loss for each in kept for loss in each.losses])
            # On a front, what a running trial will cover is no place for another.
            covered = running if self.spec.others else []
            generator = np.random.default_rng(derive_seed(self.spec.search.seed, "margin", begun))
            forecast = Forecast(
                process=Posterior(self._kernel(None, curves, begun, self._rows), inputs, targets),
                features=self.features,
                progress=self.progress,
                config_ids=np.array(config_ids),
                points=self.points(config_ids),
                ended=np.array([c.levels[-1] == self.end or c.config_id in covered for c in kept]),
                begun=begun,
                margin=generator.exponential(MEAN_MARGIN),
                log_cost=self.log_cost(trials if timed else []),
                trend=self._trend(kept),
                sides=self._sides(trials, config_ids, begun),
                losses=observations.way_back(targets, losses) if self.spec.others else None,
            )
            self._last = seen, forecast
        return self._last[1]

    def region(self, trials: Sequence[Trial], least: float) -> Region | None:
        """The surface near the best of the trials that ran to their end, if `least` have."""
        ended = [each for each in self.curves(trials) if each.levels[-1:] == (self.end,)]
        running = [t.config_id for t in trials if t.state in ("RUNNING", "WAITING")]
        points, losses = self.points([c.config_id for c in ended]), [c.losses[-1] for c in ended]
        given = [self._known[each.config_id][0].constraints for each in ended]
        keys = sorted({key for each in given for key in each})
        constraints = {key: np.array([each.get(key, np.nan) for each in given]) for key in keys}
        pending = self.points(running)
        return self._local.region(points, np.array(losses), constraints, pending, least)

    def curves(self, trials: Sequence[Trial]) -> list[Curve]:
        return sorted(self._curve(trial) for trial in trials if trial.state != "LOST")

    def trust(self, curves: Sequence[Curve]) -> Array:
        """In each earlier study, by how well it foretold these trials' order."""
        scored = [each for each in curves if each.levels]
        return self.transfer.trust(self.points([each.config_id for each in scored]), scored)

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

    def _kernel(self, name: object, curves: Sequence[Curve], begun: int, rows: Rows) -> Kernel:
        milestone = math.ceil(MILESTONES ** math.floor(math.log(begun, MILESTONES)))
        if self._fitted.get(name, (0,))[0] != milestone:
            then = observations.subset([each.before(milestone) for each in curves], MOST_FITTED)
            usual, groups = self.features.usual_lengths, self.features.groups
            self._fitted[name] = milestone, fit(*rows(then), usual, groups)
        return self._fitted[name][1]

    def _trend(self, curves: Sequence[Curve]) -> Callable[[Points], Array]:
        """What the prior and the earlier studies expect of a config."""
        if not self.transfer:
            return self.features.unlikeliness
        trust = self.trust(curves)
        return lambda at: self.features.unlikeliness(at) + self.transfer.expected(at, trust)

    def _rows(self, curves: Sequence[Curve], pending: Sequence[Curve] = ()) -> tuple[Inputs, Array]:
        losses = np.array([loss for each in curves for loss in each.losses])
        return self.inputs(curves, pending, self._trend(curves)), observations.targets(losses)

    def inputs(
        self, curves: Sequence[Curve], pending: Sequence[Curve], trend: Callable[[Points], Array]
    ) -> Inputs:
        """A row for each value, and then one for the next that each running trial will report."""
        counts = [len(each.levels) for each in curves] + [1] * len(pending)
        levels = [level for each in curves for level in each.levels]
        levels += [min(len(each.levels), self.end) for each in pending]
        owners = [each.config_id for each in (*curves, *pending)]
        points = self.points(owners).repeat(counts, 0)
        features = self.features.of(points)
        return Inputs(features, trend(points), self.progress[levels], np.repeat(owners, counts))

    def _sides(self, trials: Sequence[Trial], kept: Sequence[int], begun: int) -> list[Side]:
        """The further objectives and the constraints, as far as any trial has given them."""
        sides, spec, levels = list[Side | None](), self.spec, (self._skipped, self.end)
        for index, metric in enumerate(spec.others):
            if self.known and metric.key in self.known(self.prior.mode):
                sides.append(self._computed(self.known, metric.key, kept))
            else:
                curves = [observations.other_curve(t, spec, index, *levels) for t in trials]
                sides.append(self._learnt(index, curves, kept, begun))
        for key in sorted({key for trial in trials for key in trial.constraints}):
            curves = [observations.constraint_curve(trial, key, self.end) for trial in trials]
            sides.append(self._learnt(key, curves, kept, begun))
        return [side for side in sides if side]

    def _learnt(
        self, name: int | str, curves: Sequence[Curve], kept: Sequence[int], begun: int
    ) -> Side | None:
        """Of the objective with that index, or the constraint with that key."""
        if not (curves := sorted(each for each in curves if each.levels)):
            return None
        scale, scored = Scale.of(curves, by_logs=isinstance(name, int))
        edge = observations.boundary(np.array([each.losses[-1] for each in curves]))
        final = {each.config_id: each.losses[-1] for each in scored if each.levels[-1] == self.end}

        def rows(some: Sequence[Curve]) -> tuple[Inputs, Array]:
            scores = np.array([score for each in some for score in each.losses])
            return self.inputs(some, (), lambda points: np.zeros(len(points))), scores

        kernel = self._kernel(name, scored, begun, rows)
        process = Posterior(kernel, *rows(observations.subset(scored, MOST_OBSERVATIONS)))
        return Side(
            lambda at, owners: process.predict(self.features.of(at), np.zeros(len(at)), owners),
            scale,
            np.array([final.get(each, np.nan) for each in kept]),
            None if isinstance(name, int) else float(scale.scores(np.array(edge))),
        )

    def _computed(self, known: Known, key: str, kept: Sequence[int]) -> Side:
        """Of a cost that follows from the config."""
        costs = np.array([known(self._known[each][0].params)[key] for each in kept], float)
        scale = Scale.of([Curve(0, (0,), (cost,), ()) for cost in costs], by_logs=True)[0]

        def predict(points: Points, owners: Indices | None) -> tuple[Array, Array]:
            if owners is None:
                whole = np.where(np.isnan(points), self.prior.centre, points)
                configs = (self.spec.space.active(self.prior.params(each)) for each in whole)
                values = np.array([known(each)[key] for each in configs], float)
            return scale.scores(values if owners is None else costs), np.full(len(points), SURE)

        return Side(predict, scale, scale.scores(costs))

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
