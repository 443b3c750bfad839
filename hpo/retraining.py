"""One training from start to end, which survives being killed."""

import time
from collections.abc import Callable
from pathlib import Path

from oneshot.allocator import keep_freed_memory
from oneshot.checkpoint import resume, save_checkpoint
from oneshot.config import Config
from oneshot.data.problem import load_problem
from oneshot.devices import Device
from oneshot.stopping import Result
from oneshot.training import Trainer

CHECKPOINT_SECONDS = 120.0  # at most this long between checkpoints, however long an epoch is
CHECKPOINT_SHARE = 0.05  # a validation is followed by one unless they take more of the time


class Retraining:
    """The checkpoint is named after the config and the data, so the same command finds it."""

    def __init__(self, config: Config, data: Path | None, device: Device, runs: Path) -> None:
        keep_freed_memory()
        problem = load_problem(config, data)
        self.trainer = Trainer(config, problem, device)
        self.checkpoint = runs / "training" / f"{config.digest(problem.fingerprint)}.safetensors"
        self.resumed = resume(self.trainer, self.checkpoint)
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
