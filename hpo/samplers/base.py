"""What a sampler must do."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from hpo.samplers.prior import Points
from hpo.study.trial import Trial


class Sampler(Protocol):
    startup_trials: int
    """How many trials must finish before it is asked. Until then configs come from the prior."""

    def candidates(self, trials: Sequence[Trial], generator: np.random.Generator) -> Points:
        """Positions `[candidates, dimensions]` from 0 to 1, the most promising first."""
