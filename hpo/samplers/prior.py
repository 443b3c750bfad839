"""What the study file believes before any trial, over positions from 0 to 1 in each dimension."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpo.study.space import Choice, Dimension, Params, Value
from hpo.study.spec import StudySpec

Points = NDArray[np.float64]

UNIFORM_SPREAD = 12**-0.5
TREND = 0.5  # the share of a value's variance that its whole family has in common
NEAR_CHOICE = 0.15  # with a spread of 0.2, two draws in three are the favoured choice
FEW_VALUES = 32  # with more, the gaps between a dimension's values are too small to matter


class Prior:
    """A Student's t around each `prior` (by default the default config), or else uniform.

    The tails are heavy so that a search can leave a prior that is wrong.
    """

    def __init__(self, spec: StudySpec) -> None:
        self.dimensions = spec.space.dimensions
        self.informed = np.array([d.spread is not None for d in self.dimensions.values()])
        self.spread = np.array([d.spread or UNIFORM_SPREAD for d in self.dimensions.values()])
        self.mode = spec.mode
        counts = [len(d.choices) if isinstance(d, Choice) else 0 for d in self.dimensions.values()]
        self.choices = np.array([count if count > 2 else 0 for count in counts], int)
        """How many choices each unordered dimension has, or 0. Two have no order to mislead."""
        self.centre = np.where(self.informed, self.point(self.mode), 0.5)
        kinds = [spec.space.families.get(key, key) for key in self.dimensions]
        members = [[a == b for a in kinds] for b in dict.fromkeys(kinds)]
        self.families = np.array(members, float).reshape(len(members), len(kinds))
        """`[family, dimension]`: which family each dimension is in. Most are alone in theirs."""
        self.in_family = self.families.sum(1) @ self.families > 1
        self.grids = [_grid(each) for each in self.dimensions.values()]

    def point(self, params: dict[str, Value]) -> Points:
        """A config's positions, with NaN for a key that it does not use."""
        used = {key: d for key, d in self.dimensions.items() if key in params}
        found = {key: d.position(params[key]) for key, d in used.items() if d.holds(params[key])}
        return np.array([found.get(key, np.nan) for key in self.dimensions])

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
        believed = folded(self.centre + self.steps(count, generator))
        anywhere = generator.random(believed.shape)
        # A choice has no neighbours: a long step from its prior leads to any of the others.
        chosen = np.where(np.abs(believed - self.centre) < NEAR_CHOICE, self.centre, anywhere)
        return np.where(self.informed, np.where(self.choices, chosen, believed), anywhere)

    def rounded(self, points: Points) -> Points:
        """Where `points` fall once their choices and whole numbers are decided."""
        points = points.copy()
        for column, grid in zip(points.T, self.grids, strict=True):
            if len(grid):
                column[:] = grid[np.abs(column[:, None] - grid).argmin(1)]
        return points

    def standardise(self, points: Points) -> Points:
        """The distance from the centre in spreads. A choice is the favoured one, or it is not."""
        other = (self.category(points) != self.category(self.centre)) * self.informed
        standard: Points = np.where(self.choices, other / 2, points - self.centre) / self.spread
        return standard

    def category(self, points: Points) -> Points:
        category: Points = np.minimum(np.floor(points * self.choices), self.choices - 1)
        return category


def folded(points: Points) -> Points:
    """Reflected at the ends of their ranges, where clipping would pile them up."""
    inside: Points = np.abs((points + 1) % 2 - 1)
    return inside


def _grid(dimension: Dimension) -> Points:
    """The positions of a dimension's values, or none where it has many."""
    values: Sequence[Value] = ()
    if isinstance(dimension, Choice):
        values = dimension.choices
    elif dimension.whole:
        values = range(int(dimension.low), int(dimension.high) + 1, int(dimension.step))
    return np.array([] if values[FEW_VALUES:] else [dimension.position(each) for each in values])
