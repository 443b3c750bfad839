"""What a sampler must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpo.samplers.prior import Points
from hpo.study.space import Params
from hpo.study.trial import Trial

Known = Callable[[Params], dict[str, float]]
"""The objectives that follow from a config without training it, by their keys."""


@dataclass(frozen=True)
class SamplerBudget:
    """What a study's limits mean for its sampler."""

    configs: float = 100
    """The most that they allow, each trained to the first rung."""
    timed: bool = False
    """Time is the limit, so a config whose steps are slow costs more."""


USUAL = SamplerBudget()


class Sampler(Protocol):
    def candidates(
        self, trials: Sequence[Trial], generator: np.random.Generator, budget: SamplerBudget
    ) -> Points | None:
        """Positions `[candidates, dimensions]` from 0 to 1, the most promising first.

        None leaves it to the prior.
        """
