"""Turning scores into probabilities of "same", fitted on balanced validation pairs.

The `fast` loss never trains the head's bias, so a raw score is not yet a logit.
"""

import torch
from torch import Tensor
from torch.nn import functional

from oneshot.data.parts import Part
from oneshot.scoring import Scorer, group_scores
from oneshot.tables import Section


class Calibration(Section):
    """p(same) = sigmoid(scale × score + offset). The verification threshold is p = 0.5."""

    scale: float
    offset: float

    def logits(self, scores: Tensor) -> Tensor:
        return self.scale * scores + self.offset


def calibrate(scorer: Scorer, validation: Part) -> Calibration:
    """Logistic regression on every pair within an alphabet by two different drawers.

    Alphabets weigh the same, and so do same and different pairs.
    """
    scores, labels, weights = [], [], []
    for table in group_scores(scorer, validation):
        characters, drawers = (torch.eye(n, dtype=torch.bool) for n in table.shape[:2])
        for same in (True, False):
            chosen = (characters == same)[:, None, :, None] & ~drawers[None, :, None, :]
            found = table[chosen.to(table.device)].double().to(chosen.device)
            scores.append(found)
            labels.append(torch.full_like(found, same))
            weights.append(torch.full_like(found, 1 / len(found)))
    return _logistic_fit(torch.cat(scores), torch.cat(labels), torch.cat(weights))


def _logistic_fit(scores: Tensor, labels: Tensor, weights: Tensor) -> Calibration:
    centre, spread = scores.mean().item(), scores.std().item()
    if not spread > 0:
        return Calibration(scale=0.0, offset=0.0)
    standard, weights = (scores - centre) / spread, weights / weights.sum()
    line = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    search = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        logits = line[0] * standard + line[1]
        total = functional.binary_cross_entropy_with_logits(
            logits, labels, weights, reduction="sum"
        )
        torch.autograd.backward(total)
        return total

    search.step(loss)
    slope, intercept = line.tolist()
    return Calibration(scale=slope / spread, offset=intercept - slope * centre / spread)
