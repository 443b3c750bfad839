"""Turning scores into probabilities and decisions, fitted on the validation part.

The `fast` loss never trains the head's bias, so a raw score is not yet a logit.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from hpo.files.toml import Section
from oneshot.metrics.few_shot import SHOTS, few_shot_accuracies
from oneshot.metrics.scoring import Embedded, Scorer
from oneshot.metrics.tasks import fair_pairs

PROTOTYPES = 0.5, 0.0, 1.0  # the first wins a tie
DRAWS = 12


class Calibration(Section):
    scale: float
    offset: float
    """p(same) = sigmoid(scale × score + offset). Two images are "the same" above p = 0.5."""
    sharpness: float
    """Among classes, p = softmax(sharpness × score)."""
    reject_below: float
    """The best score of a query that is taken for unknown."""
    prototypes: float = 0.0
    """Where a class has several examples: the weight of their mean, against their mixture."""

    def logits(self, scores: Tensor) -> Tensor:
        return self.scale * scores + self.offset


def calibrate(scorer: Scorer, validation: Sequence[Embedded]) -> Calibration:
    tasks = [task_scores(each.scores(scorer), each.table) for each in validation]
    scores, same, weights = balanced_pairs(tasks)
    if not (spread := scores.std().item()) > 0:
        return Calibration(scale=0.0, offset=0.0, sharpness=0.0, reject_below=0.0)
    scale, offset = fit_line(scores, same, weights)

    def surprise(x: Tensor) -> Tensor:
        return -torch.stack([(x[0] / spread * t).log_softmax(1)[:, 0].mean() for t in tasks]).mean()

    sharpness, _ = _minimise(surprise)
    return Calibration(
        scale=scale,
        offset=offset,
        sharpness=sharpness / spread,
        reject_below=_equal_errors(tasks),
        prototypes=_prototypes(scorer, validation, sharpness / spread),
    )


def fit_line(scores: Tensor, same: Tensor, weights: Tensor) -> tuple[float, float]:
    """The scale and offset that make scores into logits of `same`."""
    centre, spread = scores.mean().item(), scores.std().item() or 1
    slope, intercept = _minimise(
        lambda line: functional.binary_cross_entropy_with_logits(
            line[0] * (scores - centre) / spread + line[1], same, weights, reduction="sum"
        )
    )
    return slope / spread, intercept - slope * centre / spread


def fit_sharpness(logits: Tensor, classes: Tensor) -> float:
    """For a softmax. One more query is taken to have gone to its runner-up, so none is certain."""
    rivals = logits.scatter(1, classes[:, None], -torch.inf).argmax(1)
    spread, doubt = logits.std().item() or 1, 1 / (len(logits) + 2)

    def surprise(x: Tensor) -> Tensor:
        right, wrong = (
            functional.cross_entropy(x[0] / spread * logits, c) for c in (classes, rivals)
        )
        return right.lerp(wrong, doubt)

    return max(_minimise(surprise)[0] / spread, 0)


def task_scores(scores: Tensor, table: Tensor) -> Tensor:
    """An alphabet's scores as rows `[tasks, character]` on the host, the right character first.

    A task is a query, and another drawer's image of every character.
    """
    rows = scores.to(table.device).double().permute(0, 1, 3, 2)
    rolled = torch.stack([each.roll(-character, 2) for character, each in enumerate(rows)])
    return rolled[fair_pairs(table)]


def balanced_pairs(tasks: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair's score, label and weight. Alphabets weigh the same, as do same and different."""
    sides = [(side.flatten(), same) for t in tasks for side, same in ((t[:, 0], 1), (t[:, 1:], 0))]
    return (
        torch.cat([side for side, _ in sides]),
        torch.cat([torch.full_like(side, same) for side, same in sides]),
        torch.cat([torch.full_like(side, 1 / len(side) / len(sides)) for side, _ in sides]),
    )


def _prototypes(scorer: Scorer, validation: Sequence[Embedded], sharpness: float) -> float:
    """The weight that does best on tasks with five examples of a class, or as many as there are."""
    shots = min(SHOTS, max(each.table.shape[1] for each in validation) - 1)
    options = shots, sharpness, PROTOTYPES, DRAWS
    found = (few_shot_accuracies(scorer, x, t, *options) for _, x, t in validation)
    means = [each.mean(1) for each in found if each is not None] if shots > 1 else []
    return PROTOTYPES[int(torch.stack(means).mean(0).argmax()) if means else 0]


def _equal_errors(tasks: Sequence[Tensor]) -> float:
    """The threshold that rejects as many known queries as it accepts unknown ones."""
    known = torch.cat([each.amax(1) for each in tasks])
    unknown = torch.cat([each[:, 1:].amax(1) for each in tasks])
    # Half of the two together lie below the median, so the two errors are equal there.
    return torch.cat([known, unknown]).median().item()


def _minimise(loss: Callable[[Tensor], Tensor]) -> list[float]:
    point = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    search = torch.optim.LBFGS([point], max_iter=100, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        search.zero_grad()
        # The slight penalty keeps a validation part with no mistakes from giving certainty.
        total = loss(point) + 1e-6 * point.square().sum()
        torch.autograd.backward(total)
        return total

    search.step(closure)
    return point.tolist()
