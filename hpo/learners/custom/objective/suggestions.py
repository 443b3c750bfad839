"""What hpo has to say about each `suggest_` call of one trial."""

import math
import random
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler

from hpo.errors import InputError
from hpo.study.distributions import dimension_of, distribution_of
from hpo.study.space import Choice, Dimension, Params, Range, Space, Value

DRAWS = 1000  # from a study file's range, for one that a call allows


@dataclass(frozen=True)
class Suggestions(BaseSampler):
    space: Space
    """As the study file has it."""
    insisted: Params
    """The file's fixed values, and its baseline in that trial."""
    proposal: Params
    seed: int
    ranges: dict[str, tuple[Range | None, Range]]
    """Before and after `hpo range`."""
    choices: dict[str, list[Value]]
    """As the study has stored them."""

    def distribution(self, name: str, asked: BaseDistribution) -> BaseDistribution:
        """The call's distribution, with any ends that `hpo range` has moved."""
        dimension = dimension_of(asked)
        if name in self.ranges and isinstance(dimension, Range):
            asked = distribution_of(dimension := _moved(dimension, *self.ranges[name]))
        wanted = self.insisted
        if isinstance(dimension, Choice) and name in self.space.priors:
            wanted = {name: self.space.priors[name].value} | wanted
        if name in wanted and not _has(dimension, wanted[name]):
            raise _conflict(name, f"the value {wanted[name]!r}", dimension)
        return asked

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: BaseDistribution
    ) -> Value:
        """The proposal, if the call allows it. Else a draw that any attempt would repeat.

        The sampler has nothing for a name that no trial has used yet, and may miss a range that
        depends on earlier values.
        """
        dimension = dimension_of(param_distribution)
        if param_name in self.proposal and dimension.holds(self.proposal[param_name]):
            return dimension.nearest(self.proposal[param_name])
        source = self.space.dimensions.get(param_name, dimension)
        generator = random.Random(f"{self.seed} {param_name}")
        for _ in range(DRAWS):
            if dimension.holds(value := source.value(generator.random())):
                return dimension.nearest(value)
        raise _conflict(param_name, str(source), dimension)


def _moved(asked: Range, before: Range | None, after: Range) -> Range:
    """An end that is not where it was depends on other values, so it is only ever drawn in."""
    before, low, high = before or asked, asked.low, asked.high
    if low == before.low or low < after.low > before.low:
        low = after.low
    if high == before.high or high > after.high < before.high:
        high = after.high
    if low > high:
        low = high = asked.low if asked.low > after.high else asked.high
    return after.model_copy(update={"low": low, "high": high})


def _has(dimension: Dimension, value: Any) -> bool:
    nearest: Any = dimension.nearest(value)
    return dimension.holds(value) and (
        isinstance(dimension, Choice) or math.isclose(nearest, value)
    )


def _conflict(name: str, given: str, allowed: Dimension) -> InputError:
    return InputError(
        f"The study file gives {name} {given}, and the objective allows {allowed}: "
        "change one of them."
    )
