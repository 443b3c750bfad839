"""How well scores tell same from different, at every threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

RATES = 0.01, 0.001


@dataclass(frozen=True)
class Roc:
    false_accepts: Tensor
    true_accepts: Tensor
    """Both rise from 0 to 1, as the threshold falls."""
    different_pairs: int

    @classmethod
    def of(cls, scores: Tensor, same: Tensor, weights: Tensor | None = None) -> "Roc":
        """`same` is 1 or 0. A NaN is wrong at any threshold."""
        same, weights = same.double(), torch.ones_like(scores) if weights is None else weights
        scores = torch.where(scores.isnan(), torch.inf * (0.5 - same), scores.double())
        places = (-scores).unique(return_inverse=True)[1] + 1
        false, true = (places.bincount(weights * side).cumsum(0) for side in (1 - same, same))
        return cls(false / false[-1], true / true[-1], int((1 - same).sum()))

    @property
    def auc(self) -> float:
        return torch.trapezoid(self.true_accepts, self.false_accepts).item()

    @property
    def equal_error_rate(self) -> float:
        return _along(self.false_accepts + self.true_accepts, self.false_accepts, 1.0)

    def true_accepts_at(self, rate: float) -> float | None:
        """The share at that rate of false accepts, or None with too few different pairs."""
        if self.different_pairs * rate < 1:
            return None
        return _along(self.false_accepts, self.true_accepts, rate)


def _along(x: Tensor, y: Tensor, at: float) -> float:
    """`y` where `x`, which never falls, is `at`. Tied scores lie on a straight line."""
    after = int((x <= at).sum().clamp(max=len(x) - 1))
    share = (at - x[after - 1]) / (x[after] - x[after - 1])
    return y[after - 1].lerp(y[after], share).item()
