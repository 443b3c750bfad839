"""One training from start to end, which survives being killed, and the model that it gives."""

import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import torch

from hpo.errors import InputError, StudyError
from oneshot.config.encoders import PINNED
from oneshot.config.formats import digest
from oneshot.config.schema import Config, Encoder
from oneshot.data.data_module import DataModule, load_data
from oneshot.inference.formats import save_model
from oneshot.inference.model import Model, TrainingSummary, model_scorer
from oneshot.metrics.calibration import calibrate
from oneshot.metrics.scoring import Embedded, Network, embedded
from oneshot.metrics.thresholds import Cohort
from oneshot.metrics.validation import error_of, validation_error
from oneshot.nn.devices import Device, find_device, is_out_of_memory
from oneshot.nn.encoder_weights import weights_hash
from oneshot.training.checkpoint import AnyTrainer, resume, save_checkpoint
from oneshot.training.encoder_trainer import EncoderTrainer
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

CHECKPOINT_SECONDS = 120.0  # at most this long between checkpoints, however long an epoch is
CHECKPOINT_SHARE = 0.05  # a validation is followed by one unless they take more of the time


class Retraining:
    """The checkpoint is named after the config and the data, so the same command finds it."""

    def __init__(self, config: Config, data: Path | None, device: Device, runs: Path) -> None:
        dataset = load_data(config, data)
        self.trainer = new_trainer(config, dataset, device)
        name = digest(config, identify(dataset, [config.encoder] * config.pretrained))
        self.checkpoint = runs / "training" / f"{name}.safetensors"
        resume(self.trainer, self.checkpoint)
        self._saved, self._save_took = time.monotonic(), 0.0

    def run(self, watch: Callable[[Result], None], pause: Callable[[], bool]) -> None:
        """Train to the end or until `pause()` is true, and leave a checkpoint either way."""

        def due() -> bool:
            return pause() or time.monotonic() - self._saved > CHECKPOINT_SECONDS

        while not self.trainer.finished and not pause():
            for result in self.trainer.results(due):
                if (time.monotonic() - self._saved) * CHECKPOINT_SHARE >= self._save_took:
                    self._save()
                watch(result)
            self._save()

    def _save(self) -> None:
        began = time.monotonic()
        save_checkpoint(self.trainer, self.checkpoint)
        self._saved = time.monotonic()
        self._save_took = self._saved - began


def train(
    config: Config,
    output: Path,
    data: Path | None,
    device: str | None,
    threads: int,
    runs: Path,
    watch: Callable[[AnyTrainer], Callable[[Result], None]],
    pause: Callable[[], bool],
) -> TrainingSummary | None:
    """Save the model in `output`, unless it was paused. `watch` gives what is told each result."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        retraining = Retraining(config, data, find_device(device), runs)
        retraining.run(watch(retraining.trainer), pause)
        if not retraining.trainer.finished:
            return None
        model = best_model(retraining.trainer)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise StudyError(
            "The network does not fit in memory: make it or the batch smaller."
        ) from None
    finally:
        torch.set_num_threads(before)
    save_model(model, output)
    retraining.checkpoint.unlink(missing_ok=True)
    return model.summary


def new_trainer(
    config: Config, dataset: DataModule, device: Device, also_after: Collection[int] = ()
) -> AnyTrainer:
    if config.pretrained:
        return EncoderTrainer(config, dataset, device)
    return Trainer(config, dataset, device, also_after)


def identify(dataset: DataModule, encoders: Iterable[Encoder]) -> str:
    """The data's fingerprint, and that of any weights which this version does not pin."""
    own = [weights_hash(each)[:8] for each in encoders if each.weights or each.name not in PINNED]
    return "-".join([dataset.fingerprint, *own])


def model_error(trainer: AnyTrainer) -> float:
    """The validation error of the model that would be saved. Training watches one pose only."""
    if isinstance(trainer, EncoderTrainer):
        return min(result.error for result in trainer.history)
    scorer = model_scorer(trainer.config, trainer.best, trainer.device)
    return validation_error(scorer, trainer.validation, trainer.config.validation)


def best_model(trainer: AnyTrainer) -> Model:
    """The best weights that a training has reached so far, calibrated."""
    last, config, dataset, device = trainer.last, trainer.config, trainer.dataset, trainer.device
    if last is None or last.best_epoch == 0:
        raise InputError(
            "The training diverged before any validation: lower the learning rates or momenta."
        )
    network: Network
    if isinstance(trainer, EncoderTrainer):
        scorer = model_scorer(config, network := trainer.best_network(), device)
        validation = trainer.embedded(network, tuned=last.best_epoch > 1)
    else:
        scorer = model_scorer(config, network := trainer.best, device)
        validation = list(embedded(scorer, trainer.validation))
    drawers = slice(config.validation.drawers)
    scored = [
        Embedded(names, rows[:, drawers], table[:, drawers]) for names, rows, table in validation
    ]
    summary = TrainingSummary(
        validation_error=error_of(scorer, scored, config.validation),
        best_epoch=last.best_epoch,
        epochs=float(trainer.epochs_done),
        stop=last.stop or "cut short",
        cost=float(trainer.cost),
        fingerprint=dataset.fingerprint,
        device=device.model,
        precision=trainer.precision,
    )
    known = dataset.split, dataset.seen, Cohort.of(validation)
    return Model(config, network, device, calibrate(scorer, validation), summary, *known)
