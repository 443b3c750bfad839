"""What earlier studies say of a config, each trusted as far as it foretells this study's trials."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from hpo.samplers.gp.features import Features
from hpo.samplers.gp.kernel import Array, Inputs, Mask, Posterior, fit, matern
from hpo.samplers.gp.observations import Curve
from hpo.samplers.prior import Points
from hpo.study.earlier import normal_scores
from hpo.study.spec import Earlier, StudySpec

ODDS = 1.5  # the log of those that an earlier study helps, before any trial
BLUR = 0.5  # standard scores by which even a helpful study errs
NEAR = 0.3  # of a length: a config so near one that was tried has little to add
TREND = 1.5  # what a trusted study's scores count for, beside a prior's
BEST = 10


class Transfer:
    def __init__(self, spec: StudySpec, features: Features) -> None:
        self.features = features
        self.studies = [each for each in spec.earlier if each.shares_a_key(spec.space.dimensions)]

    def __bool__(self) -> bool:
        return bool(self.studies)

    def scores(self, points: Points) -> Array:
        """`[config, study]`: the normal score of the rank that it would have had there."""
        columns = []
        for _, unknown, process in self._models:
            features = self.features.of(np.where(unknown, np.nan, points))
            columns.append(process.means(features))
        return np.stack(columns, 1)

    def agreement(self, points: Points, curves: Sequence[Curve]) -> tuple[Array, Array]:
        """Each study's correlation with these trials' order, and how far apart it puts them."""
        if len(curves) < 3:
            return np.zeros(len(self.studies)), np.zeros(len(self.studies))
        theirs = self.scores(points)
        ours = normal_scores(
            [(c.losses[-1] == np.inf, -c.levels[-1], c.losses[-1]) for c in curves]
        )
        ours, theirs = np.array(ours) - np.mean(ours), theirs - theirs.mean(0)
        norms = np.linalg.norm(ours) * np.linalg.norm(theirs, axis=0)
        return ours @ theirs / norms.clip(1e-12), theirs.std(0)

    def trust(self, points: Points, curves: Sequence[Curve]) -> Array:
        """The chance that each study helps. Trials that it puts level can say little against it."""
        found, spread = self.agreement(points, curves)
        expected = np.arcsinh(spread / BLUR) / 2  # both correlations as Fisher's z
        evidence = (len(curves) - 2) * expected * (np.arctanh(found.clip(-0.9, 0.9)) - expected / 2)
        return np.asarray(expit(ODDS + evidence))

    @staticmethod
    def kept(trust: Array) -> float:
        """The share of the first trust that the most trusted study still has."""
        return float(trust.max() / expit(ODDS))

    def expected(self, points: Points, trust: Array) -> Array:
        return TREND * self.scores(points) @ trust / max(trust.sum(), 1)

    def best(self) -> Points:
        """The configs that each study's model puts first, with NaN for the keys that it lacked."""
        return np.concatenate([best for best, _, _ in self._models]).clip(0, 1)

    def gains(self, points: Points, tried: Points, trust: Array) -> Array:
        """How much each config would improve on those `tried`, had this been one of the earlier
        studies. So each study's favourite gets its turn, and one that suits several goes first."""
        scores = self.scores(points)
        if not len(tried):
            return np.asarray(-scores @ trust)
        gains = np.logaddexp(0, self.scores(tried).min(0) - scores) @ trust
        new, old = self.features.of(points), self.features.of(tried)
        alike = [matern(p.kernel.distances(new, old) / NEAR).max(1) for _, _, p in self._models]
        return np.asarray(gains * (1 - np.mean(alike, 0)))

    @cached_property
    def _models(self) -> list[tuple[Points, Mask, Posterior]]:
        return list(map(self._model, self.studies))

    def _model(self, study: Earlier) -> tuple[Points, Mask, Posterior]:
        points = np.array(list(map(self.features.point, study.params)))
        scores = np.array(study.scores)
        features, count = self.features.of(points), len(points)
        inputs = Inputs(features, np.zeros(count), np.ones(count), np.arange(count))
        kernel = fit(inputs, scores, self.features.usual_lengths, self.features.groups)
        process = Posterior(kernel, inputs, scores)
        best = points[np.argsort(process.means(features), kind="stable")[:BEST]]
        return best, np.isnan(points).all(0), process
