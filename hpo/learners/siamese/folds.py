"""Scoring one config on several sets of held-out classes."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from hpo.learners.siamese.training import model_error
from hpo.study.trial import Report
from oneshot.data.data_module import DataModule
from oneshot.training.checkpoint import AnyTrainer
from oneshot.training.encoder_trainer import TUNING_EPOCHS, EncoderTrainer
from oneshot.training.trainer import Trainer


def fold_reports(
    first: AnyTrainer, folds: Sequence[DataModule], pause: Callable[[], bool]
) -> Iterator[Report]:
    """The mean error after each fold. Only the first has a checkpoint: the others start again.

    They train for as long as was best on the first, so their own classes choose nothing.
    """
    errors, cost = [], 0
    for number, dataset in enumerate(folds, 1):
        trainer = first if number == 1 else _repeated(first, dataset)
        for _ in trainer.results(pause):
            pass
        if not (trainer.finished and (last := trainer.last)):
            return
        cost += trainer.cost
        if not last.best_epoch or (last.stop == "diverged" and number > 1):
            yield Report(number, None, cost, stop="diverged")
            return
        errors.append(model_error(trainer) if number == 1 else last.error)
        if isinstance(trainer, EncoderTrainer):  # the first is kept while the others train
            trainer.free_block_inputs()
        mean = statistics.fmean(errors)
        yield Report(number, mean, cost, stop="budget" if number == len(folds) else None)


def _repeated(first: AnyTrainer, dataset: DataModule) -> AnyTrainer:
    config, epochs = first.config, first.history[-1].best_epoch
    if isinstance(first, Trainer):
        classes = min(config.batch.classes, len(dataset.train.count))
        changes = {"training.epochs": epochs, "training.patience": epochs, "batch.classes": classes}
        return Trainer(config.replace(changes), dataset, first.device)
    if epochs > 1:  # all of its steps as one epoch, to validate only once
        config = config.replace(
            {"encoder.steps": TUNING_EPOCHS * first.steps_per_epoch * (epochs - 1)}
        )
    return EncoderTrainer(config, dataset, first.device, min(epochs, 2))
