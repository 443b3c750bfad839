"""Scoring one config on several sets of held-out classes."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from hpo.study.trial import Report
from oneshot.data.data_module import DataModule
from oneshot.training.checkpoint import AnyTrainer


def fold_reports(
    first: AnyTrainer, folds: Sequence[DataModule], pause: Callable[[], bool]
) -> Iterator[Report]:
    """The mean error after each fold. Only the first has a checkpoint: the others start again.

    They train for as long as was best on the first, so their own classes choose nothing.
    """
    errors, cost = [], 0
    for number, dataset in enumerate(folds, 1):
        trainer = first if number == 1 else first.repeated(dataset)
        for _ in trainer.results(pause):
            pass
        if not (trainer.finished and (last := trainer.last)):
            return
        cost += trainer.cost
        if not last.best_epoch or (last.stop == "diverged" and number > 1):
            yield Report(number, None, cost, stop="diverged")
            return
        errors.append(trainer.model_error() if number == 1 else last.error)
        mean = statistics.fmean(errors)
        yield Report(number, mean, cost, stop="budget" if number == len(folds) else None)
