"""The tests. This and `data.held_out` are the only code that reads test data."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from oneshot.calibration import Calibration
from oneshot.data import held_out
from oneshot.data.held_out import Episode
from oneshot.errors import InputError
from oneshot.intervals import Score, over_alphabets, over_tasks
from oneshot.model import Model
from oneshot.scoring import Scorer, group_scores
from oneshot.tasks import expected_credit, task_credit

TESTS = {
    "omniglot": ("lake_400", "wide", "verification", "mnist"),
    "glyphs": ("wide", "verification"),
}


def evaluate(model: Model, data: Path | None, tests: Iterable[str]) -> dict[str, Score]:
    """Score `model` on some of `TESTS[model.config.data.source]`."""
    config, scorer = model.config, model.scorer
    scores = {}
    alphabets: list[Tensor] = []
    for test in tests:
        if test not in TESTS[config.data.source]:
            raise InputError(f"There is no test {test!r} for a {config.data.source} model.")
        if test in ("wide", "verification") and not alphabets:
            part = held_out.alphabets(config, data)
            alphabets = list(group_scores(scorer, part))
        if test == "wide":
            scores[test] = over_alphabets([expected_credit(each) for each in alphabets], part.groups.values())
        elif test == "verification":
            kept = held_out.drawers(config)
            tables = [each[:, kept, :, kept] for each in alphabets]
            scores[test] = over_alphabets([_verified(each, model.calibration) for each in tables], part.with_drawers(kept).groups.values())
        else:
            load = held_out.lake_runs if test == "lake_400" else held_out.mnist_tasks
            scores[test] = score_episodes(scorer, load(config.image, data))
    return scores


def score_episodes(scorer: Scorer, episodes: Iterable[Episode]) -> Score:
    credits = []
    for episode in episodes:
        scores = scorer.compare(scorer.embed(episode.queries), scorer.embed(episode.support))
        credits.append(task_credit(scores, episode.answers.to(scores.device)))
    return over_tasks(torch.cat(credits))


def _verified(scores: Tensor, calibration: Calibration) -> Tensor:
    """Balanced accuracy `[character, drawer, drawer]`: half on the match, half on all its rivals."""
    logits = calibration.logits(scores)
    undecided = (logits == 0).double() / 2
    accepted, rejected = (logits > 0) + undecided, (logits < 0) + undecided
    hit, miss = (each.diagonal(dim1=0, dim2=2).permute(2, 0, 1) for each in (accepted, rejected))
    return (hit + (rejected.sum(2) - miss) / (len(scores) - 1)) / 2
