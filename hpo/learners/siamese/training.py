"""One training from start to end, which survives being killed, and the model that it gives."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from hpo.errors import InputError, StudyError
from oneshot.config.formats import digest
from oneshot.config.schema import Config
from oneshot.data.data_module import load_data
from oneshot.inference.formats import save_model
from oneshot.inference.model import Model, TrainingSummary, model_scorer
from oneshot.metrics.calibration import calibrate
from oneshot.metrics.validation import validation_error
from oneshot.nn.devices import Device, find_device, is_out_of_memory
from oneshot.training.checkpoint import resume, save_checkpoint
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

CHECKPOINT_SECONDS = 120.0  # at most this long between checkpoints, however long an epoch is
CHECKPOINT_SHARE = 0.05  # a validation is followed by one unless they take more of the time


class Retraining:
    """The checkpoint is named after the config and the data, so the same command finds it."""

    def __init__(self, config: Config, data: Path | None, device: Device, runs: Path) -> None:
        dataset = load_data(config, data)
        self.trainer = Trainer(config, dataset, device)
        self.checkpoint = runs / "training" / f"{digest(config, dataset.fingerprint)}.safetensors"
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
    watch: Callable[[Trainer], Callable[[Result], None]],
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


def model_error(trainer: Trainer) -> float:
    """The validation error of the model that would be saved. Training watches one pose only."""
    scorer = model_scorer(trainer.config, trainer.best, trainer.device)
    return validation_error(scorer, trainer.validation, trainer.config.validation)


def best_model(trainer: Trainer) -> Model:
    """The best weights that a training has reached so far, calibrated."""
    last = trainer.last
    if last is None or last.best_epoch == 0:
        raise InputError(
            "The training diverged before any validation: lower the learning rates or momenta."
        )
    scorer = model_scorer(trainer.config, trainer.best, trainer.device)
    summary = TrainingSummary(
        validation_error=model_error(trainer),
        best_epoch=last.best_epoch,
        epochs=trainer.steps / trainer.steps_per_epoch,
        stop=last.stop or "cut short",
        cost=float(trainer.cost),
        fingerprint=trainer.dataset.fingerprint,
        device=trainer.device.model,
        precision=trainer.step.precision,
    )
    calibration = calibrate(scorer, trainer.validation)
    return Model(trainer.config, scorer, calibration, summary, trainer.dataset.split)
