"""One training from start to end, which survives being killed, and the model that it gives."""

import errno
import os
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from hpo.files.outputs import FOLDER, check_output
from oneshot.config.encoders import PINNED
from oneshot.config.formats import digest, read_config
from oneshot.config.schema import Config, Encoder
from oneshot.data.data_module import DataModule, load_data
from oneshot.errors import InputError, StudyError
from oneshot.inference.formats import save_model
from oneshot.inference.model import Model, TrainingSummary
from oneshot.metrics.calibration import calibrate
from oneshot.metrics.cohort import Cohort
from oneshot.metrics.scoring import Embedded, NetworkScorer
from oneshot.metrics.validation import error_of
from oneshot.nn.devices import Device, find_device, is_out_of_memory
from oneshot.nn.encoder_weights import weights_hash
from oneshot.training.checkpoint import AnyTrainer, resume, save_checkpoint
from oneshot.training.encoder_trainer import EncoderTrainer
from oneshot.training.stopping import Result
from oneshot.training.trainer import Trainer

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
CHECKPOINT_SECONDS = 120.0  # at most this long between checkpoints, however long an epoch is
CHECKPOINT_SHARE = 0.05  # a validation is followed by one unless they take more of the time


class Retraining:
    """The checkpoint is named after the config and the data, so the same command finds it."""

    def __init__(self, config: Config, data: Path | None, device: Device, runs: Path) -> None:
        dataset = load_data(config, data)
        self.trainer = new_trainer(config, dataset, device)
        name = digest(config, identify(dataset, [config.encoder] if config.pretrained else []))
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
    config: Config | str | os.PathLike[str],
    output: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    device: str | None = None,
    runs: str | os.PathLike[str] = "hpo-runs",
    watch: Callable[[AnyTrainer], Callable[[Result], None]] = lambda _: lambda _: None,
    pause: Callable[[], bool] = lambda: False,
) -> dict[str, Any] | None:
    """Train a config or its file, and save the model. It returns the summary, or None if paused.

    `data` is a user's images, or the folder that holds Omniglot. `watch` gives what hears results.
    """
    config = config if isinstance(config, Config) else read_config(Path(config).expanduser())
    output, runs = Path(output).expanduser(), Path(runs).expanduser()
    data = data and Path(data).expanduser()
    check_output(output, FOLDER)
    try:
        run = Retraining(config, Path(data) if data else None, find_device(device), runs)
        run.run(watch(run.trainer), pause)
        if not run.trainer.finished:
            return None
        save_model(model := best_model(run.trainer), output)
    except (RuntimeError, MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise StudyError(
                f"Cannot write {error.filename} ({error.strerror}): make room, and the same "
                "command goes on from the last checkpoint."
            ) from None
        if is_out_of_memory(error):
            raise StudyError(
                "The network does not fit in memory: shrink it or its batch."
            ) from None
        raise
    run.checkpoint.unlink(missing_ok=True)
    return dict(model.summary or {})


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


def best_model(trainer: AnyTrainer) -> Model:
    """The best weights that a training has reached so far, calibrated."""
    last, config, dataset, device = trainer.last, trainer.config, trainer.dataset, trainer.device
    if last is None or last.best_epoch == 0:
        raise InputError(
            "The training diverged before any validation: lower the learning rates or momenta."
        )
    network, validation = trainer.best_embedded()
    scorer = NetworkScorer(network, device)
    drawers = slice(config.validation.drawers)
    scored = [Embedded(names, x[:, drawers], table[:, drawers]) for names, x, table in validation]
    summary = TrainingSummary(
        validation_error=error_of(scorer, scored, config),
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
