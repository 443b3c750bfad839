"""The tests: one-shot accuracy, verification and rejection."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from oneshot.config.schema import WAYS
from oneshot.data.splits import EvalSplit
from oneshot.evaluation import held_out
from oneshot.evaluation.held_out import Episode
from oneshot.inference.model import Model
from oneshot.metrics.calibration import Calibration, balanced_pairs, task_scores
from oneshot.metrics.few_shot import SHOTS, few_shot_accuracies
from oneshot.metrics.intervals import Score, over_alphabets, over_classes, over_tasks
from oneshot.metrics.roc import RATES, Roc
from oneshot.metrics.scoring import Embedded, Scorer, embedded
from oneshot.metrics.tasks import expected_accuracy, task_accuracy

BINS, DRAWS = 10, 40

Pairs = tuple[Tensor, Tensor, Tensor]
"""Each pair's logit, whether it shows one class, and its weight."""


@dataclass(frozen=True)
class Verification(Score):
    calibration_error: float
    """The mean gap between p(same) and the share of pairs that are, over ten bins of p."""
    equal_error_rate: float
    auc: float
    true_accepts: dict[str, float | None]
    """By the rate of false accepts; None where there are too few pairs to tell."""

    @classmethod
    def of(cls, score: Score, logits: Tensor, same: Tensor, weights: Tensor) -> "Verification":
        chance, roc = logits.sigmoid().nan_to_num(0.5), Roc.of(logits, same, weights)
        gaps = (chance * BINS).long().clamp(max=BINS - 1).bincount((chance - same) * weights)
        accepts = {str(rate): roc.true_accepts_at(rate) for rate in RATES}
        figures = gaps.abs().sum().item(), roc.equal_error_rate, roc.auc, accepts
        return cls(score.accuracy, score.ci95, *figures)


@dataclass(frozen=True)
class Evaluator:
    """One scorer on one test part, each image embedded once."""

    scorer: Scorer
    part: EvalSplit
    load: Callable[[Tensor], Tensor] | None = None
    """Gives the images at some positions, where the scorer takes others than the part holds."""

    @cached_property
    def alphabets(self) -> list[Embedded]:
        return list(embedded(self.scorer, self.part, self.load))

    @cached_property
    def scores(self) -> list[Tensor]:
        return [each.scores(self.scorer).to(each.table.device) for each in self.alphabets]

    def images(self, positions: Tensor) -> Tensor:
        return self.load(positions) if self.load else self.part.images[positions]

    def one_shot(self) -> Score:
        return self._mean([expected_accuracy(each) for each in self.scores])

    def five_shot(self, calibration: Calibration) -> tuple[Score, int] | None:
        """The score and its ways, or None if no alphabet has two classes with six images."""
        options = SHOTS, calibration.sharpness, [calibration.prototypes], DRAWS
        found = (few_shot_accuracies(self.scorer, x, t, *options) for _, x, t in self.alphabets)
        if not (groups := [each[0] for each in found if each is not None]):
            return None
        images = sum(len(table.unique()) for table in self.part.groups.values())
        return over_classes(groups, images), min(WAYS, *map(len, groups))

    def pairs(self, calibration: Calibration, drawers: slice = slice(None)) -> Pairs:
        tables = self.part.with_drawers(drawers).groups.values()
        logits = [calibration.logits(each[:, drawers, :, drawers]) for each in self.scores]
        return balanced_pairs(list(map(task_scores, logits, tables)))

    def verification(self, calibration: Calibration, drawers: slice = slice(None)) -> Verification:
        logits = [calibration.logits(each[:, drawers, :, drawers]) for each in self.scores]
        tables = self.part.with_drawers(drawers).groups.values()
        score = over_alphabets([_verified(each) for each in logits], tables)
        return Verification.of(score, *self.pairs(calibration, drawers))

    def rejection(self, calibration: Calibration) -> tuple[Score, Score]:
        """The shares of known queries accepted and of unknown ones rejected, within alphabets."""
        known, unknown = [], []
        for scores in self.scores:
            own = torch.eye(len(scores), dtype=torch.bool)[:, None, :, None]
            known.append((scores.amax(2) >= calibration.reject_below).double())
            rivals = scores.masked_fill(own, -torch.inf).amax(2)
            unknown.append((rivals < calibration.reject_below).double())
        return self._mean(known), self._mean(unknown)

    def _mean(self, credits: list[Tensor]) -> Score:
        return over_alphabets(credits, self.part.groups.values())


def lake_400(model: Model, data: Path | None) -> Score:
    return score_episodes(model.scorer, held_out.lake_runs(model.config.image, data))


def mnist(model: Model, data: Path | None) -> Score:
    return score_episodes(model.scorer, held_out.mnist_tasks(model.config.image, data))


def score_episodes(scorer: Scorer, episodes: Iterable[Episode]) -> Score:
    credits = []
    for episode in episodes:
        scores = scorer.compare(scorer.embed(episode.queries), scorer.embed(episode.support))
        credits.append(task_accuracy(scores, episode.answers.to(scores.device)))
    return over_tasks(torch.cat(credits))


def _verified(logits: Tensor) -> Tensor:
    """Balanced accuracy `[character, drawer, drawer]`: half on the match, half on its rivals."""
    undecided = (logits == 0).double() / 2
    accepted, rejected = (logits > 0) + undecided, (logits < 0) + undecided
    hit, miss = (each.diagonal(dim1=0, dim2=2).permute(2, 0, 1) for each in (accepted, rejected))
    return (hit + (rejected.sum(2) - miss) / (len(logits) - 1)) / 2
