"""What the study file believes before any trial, over positions from 0 to 1 in each dimension."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpo.study.space import Choice, Dimension, Params, Value
from hpo.study.spec import StudySpec

Points = NDArray[np.float64]

UNIFORM_SPREAD = 12**-0.5
TREND = 0.5  # the share of a value's variance that its whole family has in common
FEW_VALUES = 32  # with more, the gaps between a dimension's values are too small to matter


class Prior:
    """A Student's t around each `prior` (by default the default config), or else uniform.

    The tails are heavy so that a search can leave a prior that is wrong.
    """

    def __init__(self, spec: StudySpec) -> None:
        self.dimensions = spec.space.dimensions
        default = spec.baseline or {key: d.value(0.5) for key, d in self.dimensions.items()}
        self.informed = np.array([d.spread is not None for d in self.dimensions.values()])
        self.spread = np.array([d.spread or UNIFORM_SPREAD for d in self.dimensions.values()])
        self.mode = {
            k: default[k] if d.prior is None else d.prior for k, d in self.dimensions.items()
        }
        self.centre = np.where(self.informed, self.point(self.mode), 0.5)
        kinds = [spec.space.families.get(key, key) for key in self.dimensions]
        self.families = np.array([[a == b for a in kinds] for b in dict.fromkeys(kinds)], float)
        """`[family, dimension]`: which family each dimension is in. Most are alone in theirs."""
        self.in_family = self.families.sum(1) @ self.families > 1
        self.grids = [_grid(each) for each in self.dimensions.values()]

    def point(self, params: dict[str, Value]) -> Points:
        return np.array([each.position(params[key]) for key, each in self.dimensions.items()])

    def params(self, point: Points) -> Params:
        pairs = zip(self.dimensions.items(), point.tolist(), strict=True)
        return {key: each.value(position) for (key, each), position in pairs}

    def steps(self, count: int, generator: np.random.Generator) -> Points:
        """Random offsets of about one spread, in which a family's members tend to move together."""
        shared = generator.standard_t(4, (count, len(self.families))) @ self.families
        own = generator.standard_t(4, shared.shape)
        steps: Points = (TREND**0.5 * shared + (1 - TREND) ** 0.5 * own) * self.spread * 0.5**0.5
        return steps

    def draw(self, count: int, generator: np.random.Generator) -> Points:
        believed = self.centre + self.steps(count, generator)
        return np.where(self.informed, believed, generator.random(believed.shape)).clip(0, 1)

    def rounded(self, points: Points) -> Points:
        """Where `points` fall once their choices and whole numbers are decided."""
        points = points.copy()
        for column, grid in zip(points.T, self.grids, strict=True):
            if len(grid):
                column[:] = grid[np.abs(column[:, None] - grid).argmin(1)]
        return points

    def standardise(self, points: Points) -> Points:
        standard: Points = (points - self.centre) / self.spread
        return standard


def _grid(dimension: Dimension) -> Points:
    """The positions of a dimension's values, or none where it has many."""
    values: Sequence[Value] = ()
    if isinstance(dimension, Choice):
        values = dimension.choices
    elif dimension.whole:
        values = range(int(dimension.low), int(dimension.high) + 1, dimension.step)
    return np.array([] if values[FEW_VALUES:] else [dimension.position(each) for each in values])
