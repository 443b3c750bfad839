"""The real learner behind the seam. It runs the same `Trainer` as `hpo train`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from hpo.workers.learner import Seat, TooLargeError
from oneshot.allocator import keep_few_kernels, keep_freed_memory, return_freed_memory
from oneshot.batches import check_batch
from oneshot.checkpoint import resume, save_checkpoint
from oneshot.config import Config, Data, Image
from oneshot.data.problem import Problem, load_problem
from oneshot.devices import find_device, is_out_of_memory
from oneshot.errors import InputError
from oneshot.stopping import Result
from oneshot.training import Trainer

KEPT_PROBLEMS = 6


class TorchLearner:
    def __init__(self, seat: Seat, data: Path | None) -> None:
        keep_few_kernels()
        self.seat, self.data = seat, data
        self.device = find_device(seat.device)
        self.problems: dict[tuple[Data, Image], Problem] = {}

    def fingerprint(self, config: Config) -> str:
        self.device.precision(config.training.precision)  # refuses what the device lacks
        problem = self._problem(config)
        check_batch(config, problem.train)
        return problem.fingerprint

    def start(self, config: Config, checkpoint: Path) -> "TorchRun":
        torch.set_num_threads(self.seat.threads)
        keep_freed_memory()
        problem = self._problem(config)
        with _within_memory():
            trainer = Trainer(config, problem, self.device)
            try:
                resume(trainer, checkpoint)
            except InputError:  # a damaged checkpoint costs a trial only the time to redo it
                trainer = Trainer(config, problem, self.device)
        return TorchRun(trainer, checkpoint)

    def tidy(self) -> None:
        self.device.release_memory()
        return_freed_memory()

    def _problem(self, config: Config) -> Problem:
        """Trials that prepare their images alike share one copy."""
        key = config.data, config.image
        if key not in self.problems:
            problem = load_problem(config, self.data)
            if any(each.fingerprint != problem.fingerprint for each in self.problems.values()):
                raise InputError("The data changed during the study: put it back, and resume.")
            self.problems = dict([*self.problems.items(), (key, problem)][-KEPT_PROBLEMS:])
        return self.problems[key]


class TorchRun:
    def __init__(self, trainer: Trainer, checkpoint: Path) -> None:
        self.trainer, self.checkpoint = trainer, checkpoint
        self.conditions: dict[str, str | int] = {
            "device": f"{trainer.device} ({trainer.device.model})",
            "precision": trainer.step.precision,
            "threads": torch.get_num_threads(),
        }

    def results(self, pause: Callable[[], bool]) -> Iterator[Result]:
        yield from list(self.trainer.history)
        with _within_memory():
            yield from self.trainer.results(pause)

    def save(self) -> None:
        save_checkpoint(self.trainer, self.checkpoint)


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise TooLargeError("it ran out of memory") from None
        raise
