"""The tests: one-shot accuracy, verification and rejection."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from oneshot.data.splits import EvalSplit
from oneshot.evaluation import held_out
from oneshot.evaluation.held_out import Episode
from oneshot.inference.model import Model
from oneshot.metrics.calibration import Calibration, balanced_pairs, task_scores
from oneshot.metrics.intervals import Score, over_alphabets, over_tasks
from oneshot.metrics.scoring import Scorer, group_scores
from oneshot.metrics.tasks import expected_accuracy, task_accuracy

BINS = 10


@dataclass(frozen=True)
class Verification(Score):
    calibration_error: float
    """The mean gap between p(same) and the share of pairs that are, over ten bins of p."""


@dataclass(frozen=True)
class Evaluator:
    """One scorer on one test part, each image embedded once."""

    scorer: Scorer
    part: EvalSplit

    @cached_property
    def scores(self) -> list[Tensor]:
        pairs = zip(group_scores(self.scorer, self.part), self.part.groups.values(), strict=True)
        return [scores.to(table.device) for scores, table in pairs]

    def one_shot(self) -> Score:
        return self._mean([expected_accuracy(each) for each in self.scores])

    def verification(self, calibration: Calibration, drawers: slice = slice(None)) -> Verification:
        tables = list(self.part.with_drawers(drawers).groups.values())
        logits = [calibration.logits(each[:, drawers, :, drawers]) for each in self.scores]
        score = over_alphabets([_verified(each) for each in logits], tables)
        pairs, same, weights = balanced_pairs(list(map(task_scores, logits, tables)))
        chance = pairs.sigmoid().nan_to_num(0.5)
        gaps = (chance * BINS).long().clamp(max=BINS - 1).bincount((chance - same) * weights)
        return Verification(score.accuracy, score.ci95, gaps.abs().sum().item())

    def rejection(self, calibration: Calibration) -> dict[str, Score]:
        """A query against one image of each class of its alphabet, with and without its own."""
        known, unknown = [], []
        for scores in self.scores:
            own = torch.eye(len(scores), dtype=torch.bool)[:, None, :, None]
            known.append((scores.amax(2) >= calibration.reject_below).double())
            rivals = scores.masked_fill(own, -torch.inf).amax(2)
            unknown.append((rivals < calibration.reject_below).double())
        return {"known_accepted": self._mean(known), "unknown_rejected": self._mean(unknown)}

    def _mean(self, credits: list[Tensor]) -> Score:
        return over_alphabets(credits, self.part.groups.values())


def alphabet_tests(model: Model, evaluator: Evaluator) -> dict[str, Score]:
    """For the test alphabets of the data set that the model was trained on."""
    verification = evaluator.verification(model.calibration, held_out.drawers(model.config))
    return {"wide": evaluator.one_shot(), "verification": verification} | evaluator.rejection(
        model.calibration
    )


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
