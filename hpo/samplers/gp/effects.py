"""What each parameter does to an objective, by the fitted model of every trial's curve.

A share is the parameter's total Sobol index, over the study's ranges and priors, as a part of the
sum of all. The sampler fits ranks, and prefers the best trials. This fits the values themselves, on
trials that are spread over the space.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpo.samplers.gp import observations
from hpo.samplers.gp.features import as_used, conditions
from hpo.samplers.gp.kernel import Array, Inputs, Mask, Posterior, fit
from hpo.samplers.gp.model import CurveModel
from hpo.samplers.gp.observations import Curve
from hpo.samplers.prior import Points
from hpo.study.space import Value
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial

LEAST_TRIALS, MOST_VALUES = 10, 260
FOLDS, HELD_OUT, LEAST_EXPLAINED = 3, 80, 0.15  # folds go on until so many values are held out
LUCK = 5  # noise seldom seems to explain more than this, divided by the number of trials
LONGER, LENGTH_SPREAD, ITERATIONS = 2.0, 1.5, 25  # which let the model drop a parameter
OUTLIER = 4  # times the excess over the best of the value that nine in ten beat
DRAWS, BACKGROUND, GRID = 384, 24, 13
LEADING, LEAST_SHARE = 4, 0.05


@dataclass(frozen=True)
class Effect:
    """The mean final value at each of one parameter's values, as the others vary."""

    key: str
    values: list[Value]
    means: list[float]
    margins: list[float]
    """Of a 95% interval for how far each mean lies from their average."""


@dataclass(frozen=True)
class Effects:
    trials: int
    explained: float
    """The share of the values' variance that the model foretells, with each trial left out."""
    shares: dict[str, float]
    """The largest first. There are none on too little evidence."""
    leading: list[Effect]


def effects(spec: StudySpec, trials: Sequence[Trial], objective: int = 0) -> Effects:
    model = CurveModel(spec)
    curves = model.curves(trials)
    if objective:
        levels = len(spec.rungs) - model.end, model.end
        kept = (trial for trial in trials if trial.state != "LOST")
        curves = [observations.other_curve(t, spec, objective - 1, *levels) for t in kept]
    curves = [each for each in map(_finite, curves) if each.levels]
    if (count := len(curves)) < LEAST_TRIALS or not spec.space.dimensions:
        return Effects(count, 0, {}, [])
    curves = _spread(model, curves)
    losses = observations.levelled(curves, np.concatenate([each.losses for each in curves]))
    losses = losses.clip(None, losses.min() + OUTLIER * (np.quantile(losses, 0.9) - losses.min()))
    if not (unit := losses.std()):
        return Effects(count, 0, {}, [])
    inputs = model.inputs(curves, (), lambda points: np.zeros(len(points)))
    targets = (losses - losses.mean()) / unit
    explained = _explained(model, inputs, targets)
    if explained < max(LEAST_EXPLAINED, LUCK / count):
        return Effects(count, explained, {}, [])
    process = _fitted(model, inputs, targets, np.full(len(targets), True))
    surface = _Surface(model, process, model.points([each.config_id for each in curves]))
    shares, sign = surface.shares(), spec.metrics[objective].loss(1)
    leading = [key for key, share in shares.items() if share >= LEAST_SHARE][:LEADING]
    drawn = [surface.effect(key, sign * losses.mean(), sign * unit) for key in leading]
    return Effects(count, explained, shares, drawn)


def _finite(curve: Curve) -> Curve:
    """Without a failure, or the largest float that some objectives return for one."""
    sound = [row for row in zip(curve.levels, curve.losses, strict=True) if abs(row[1]) < 1e100]
    return curve._replace(levels=tuple(r[0] for r in sound), losses=tuple(r[1] for r in sound))


def _spread(model: CurveModel, curves: Sequence[Curve]) -> list[Curve]:
    """About `MOST_VALUES`: the longest few, and then each the furthest from those before."""
    features = model.features.of(model.points([each.config_id for each in curves]))
    longest = sorted(range(len(curves)), key=lambda index: -len(curves[index].levels))
    gaps, chosen, values = np.full(len(curves), np.inf), list[Curve](), 0
    while values < MOST_VALUES and len(chosen) < len(curves):
        index = longest[len(chosen)] if values < MOST_VALUES / 4 else int(gaps.argmax())
        gaps = np.minimum(gaps, np.square(features - features[index]).sum(1))
        gaps[index], values = -1, values + len(curves[index].levels)
        chosen.append(curves[index])
    return chosen


def _fitted(model: CurveModel, inputs: Inputs, targets: Array, rows: Mask) -> Posterior:
    """Of all the values, with a kernel that is fitted to `rows`."""
    some, features = Inputs(*(part[rows] for part in vars(inputs).values())), model.features
    lengths = LONGER * features.usual_lengths
    kernel = fit(some, targets[rows], lengths, features.groups, LENGTH_SPREAD, ITERATIONS)
    return Posterior(kernel, inputs, targets)


def _explained(model: CurveModel, inputs: Inputs, targets: Array) -> float:
    """By cross-validation. Each fold has its own kernel, as so many lengths can fit noise."""
    folds, missed = np.unique(inputs.owner, return_inverse=True)[1] % FOLDS, 0.0
    used = min(math.ceil(HELD_OUT * FOLDS / len(targets)), FOLDS)
    for fold in range(used):
        process = _fitted(model, inputs, targets, folds != fold)
        inverse = process.whitening @ process.whitening.T
        for rows in (inputs.owner == each for each in np.unique(inputs.owner[folds == fold])):
            errors = np.linalg.solve(inverse[rows][:, rows], process.weights[rows])
            missed += np.square(errors).sum()
    return float(1 - missed / np.square(targets[folds < used]).sum())


class _Surface:
    def __init__(self, model: CurveModel, process: Posterior, tried: Points) -> None:
        self.prior, self.features, self.process = model.prior, model.features, process
        self.keys, self.unused = list(self.prior.dimensions), conditions(tried, self.prior.grids)
        seen = [np.unique(column[~np.isnan(column)]) for column in tried.T]
        self.varied = [index for index, values in enumerate(seen) if len(values) > 1]
        draws = self.prior.rounded(self.prior.draw(DRAWS, np.random.default_rng(0)))
        self.draws = np.where(np.isin(range(len(seen)), self.varied), draws, np.fmax.reduce(tried))

    def shares(self) -> dict[str, float]:
        before, totals = self._means(self.draws), {}
        for index in self.varied:
            moved = self.draws.copy()
            moved[:, index] = np.roll(moved[:, index], 1)
            totals[self.keys[index]] = float(np.square(self._means(moved) - before).sum())
        order = sorted(totals, key=lambda key: -totals[key])
        return {key: totals[key] / (sum(totals.values()) or 1) for key in order}

    def effect(self, key: str, middle: float, unit: float) -> Effect:
        index = self.keys.index(key)
        grid = self.prior.grids[index] if len(self.prior.grids[index]) else np.linspace(0, 1, GRID)
        used = self.draws[~np.isnan(as_used(self.draws, self.unused)[:, index])][:BACKGROUND]
        points = np.tile(used, (len(grid), 1))
        points[:, index] = grid.repeat(len(used))
        averages = np.eye(len(grid)).repeat(len(used), 1) / len(used)
        features = self.features.of(as_used(points, self.unused))
        variances = self.process.variances(features, averages - averages.mean(0))
        return Effect(
            key,
            [self.prior.dimensions[key].value(each) for each in grid.tolist()],
            (middle + unit * averages @ self._means(points)).tolist(),
            (1.96 * abs(unit) * np.sqrt(variances.clip(0))).tolist(),
        )

    def _means(self, points: Points) -> Array:
        return self.process.means(self.features.of(as_used(points, self.unused)))
