"""Training a study's trials, with the same `Trainer` as `hpo train`."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from hpo.errors import InputError
from hpo.learners.base import Job, LostError, Resources, TrialError
from hpo.learners.siamese.configs import ONE_POSE
from hpo.learners.siamese.folds import fold_reports
from hpo.learners.siamese.latency import latency
from hpo.study.spec import StudySpec
from hpo.study.trial import Environment, Report
from oneshot.config.schema import Config, Encoder, Image
from oneshot.config.shapes import training_bytes
from oneshot.data.batches import check_batch
from oneshot.data.data_module import DataModule, load_data
from oneshot.errors import MissingDataError
from oneshot.inference.formats import save_model
from oneshot.nn.backbone import UnbuildableError
from oneshot.nn.devices import HOST, Device, find_device, is_out_of_memory
from oneshot.nn.encoder_weights import weights_file
from oneshot.nn.threads import using_threads
from oneshot.training.allocator import keep_few_kernels, keep_freed_memory, return_freed_memory
from oneshot.training.checkpoint import AnyTrainer, DamagedCheckpointError, resume, save_checkpoint
from oneshot.training.run import best_model, identify, new_trainer

KEPT_DATASETS = 6
ROOMY = 4  # a training that should fit this many times over is not why memory ran out


class Runner:
    """What one process keeps between trials."""

    def __init__(self, data: Path | None) -> None:
        keep_few_kernels()
        self.data, self.device = data, find_device(HOST)
        self.datasets: dict[tuple[str, Image], DataModule] = {}
        self.folds: list[DataModule] = []
        self.folds_have_pixels = False

    def fingerprint(
        self, config: Config, encoders: Sequence[Encoder], resources: Resources | None
    ) -> str:
        if resources:
            find_device(resources.device).precision(config.training.precision)  # or refuses it
        try:
            with using_threads((resources or Resources()).threads):
                dataset = self._dataset(config)
        except MissingDataError as error:
            hint = "Or try `hpo launch demo`, which needs no data."
            raise MissingDataError(f"{error} {hint}") from None
        if not config.pretrained:
            check_batch(config, dataset.train)
        for encoder in encoders:
            weights_file(encoder)  # here, and not in every worker at once
        return identify(dataset, encoders)

    def start(
        self,
        config: Config,
        job: Job,
        spec: StudySpec,
        folds: int = 1,
        costs: Mapping[str, float] = {},
    ) -> "SiameseRun":
        torch.set_num_threads(job.resources.threads)
        keep_freed_memory()
        self.device, dataset = find_device(job.resources.device), self._dataset(config)
        self.device.make_current()
        pixels = not config.pretrained
        fit = self.folds and self.folds[0] is dataset and self.folds_have_pixels == pixels
        if folds > 1 and not fit:
            self.folds, self.folds_have_pixels = dataset.folds(folds, pixels), pixels
        with _if_it_fits(config, self.device):
            trainer = new_trainer(config, dataset, self.device, spec.rungs)
            try:
                if resume(trainer, job.checkpoint):
                    job.log(f"resumed at epoch {trainer.epochs_done:.1f}")
            except DamagedCheckpointError:  # it costs a trial only the time to redo it
                job.log("the checkpoint is damaged, so it starts again")
                trainer = new_trainer(config, dataset, self.device, spec.rungs)
        return SiameseRun(trainer, job.checkpoint, spec, self.folds, dict(costs))

    def cleanup(self) -> None:
        self.device.release_memory()
        return_freed_memory()

    def save_model(
        self, config: Config, checkpoint: Path, folder: Path, whole: bool, device: str | None
    ) -> bool:
        anywhere = config.replace({"training.precision": "auto"})
        trainer = new_trainer(anywhere, self._dataset(config), find_device(device))
        resume(trainer, checkpoint)
        # A complete trial's is not finished if the last save failed, or was on another machine.
        usable = trainer.finished if whole else trainer.last is not None
        if usable:
            save_model(best_model(trainer), folder)
        return usable

    def train_model(
        self, config: Config, folder: Path, spec: StudySpec, device: str | None
    ) -> None:
        anywhere = config.replace({"training.precision": "auto"})
        trainer = new_trainer(anywhere, self._dataset(config), find_device(device), spec.rungs)
        list(trainer.results())
        save_model(best_model(trainer), folder)

    def _dataset(self, config: Config) -> DataModule:
        """The config's data, of which trials that prepare their images alike share one copy."""
        key = config.data.model_dump_json(), config.image
        if key not in self.datasets:
            dataset = load_data(config, self.data)
            if any(each.fingerprint != dataset.fingerprint for each in self.datasets.values()):
                raise InputError("The data changed during the study: put it back, and resume.")
            self.datasets = dict([*self.datasets.items(), (key, dataset)][-KEPT_DATASETS:])
        return self.datasets[key]


class SiameseRun:
    can_save = can_resume = True

    def __init__(
        self,
        trainer: AnyTrainer,
        checkpoint: Path,
        spec: StudySpec,
        folds: Sequence[DataModule],
        costs: dict[str, float],
    ) -> None:
        self.trainer, self.checkpoint, self.folds, self.costs = trainer, checkpoint, folds, costs
        self.as_saved, self.also = ONE_POSE not in spec.settings, [m.key for m in spec.others]
        """Whether its end is scored as its saved model would be, in every pose."""
        self.environment: Environment = {
            "device": f"{trainer.device} ({trainer.device.model})",
            "precision": trainer.precision,
            "threads": torch.get_num_threads(),
            **_memory(),
        }

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report]:
        with _if_it_fits(self.trainer.config, self.trainer.device):
            by_fold = fold_reports(self.trainer, self.folds, pause)
            for report in by_fold if self.folds else self._by_epoch(pause):
                self.environment |= _memory()
                if "latency" in self.also and "latency" not in self.costs:
                    self.costs["latency"] = latency(self.trainer)
                yield replace(report, others=tuple(self.costs[key] for key in self.also))

    def _by_epoch(self, pause: Callable[[], bool]) -> Iterator[Report]:
        for result in itertools.chain(list(self.trainer.history), self.trainer.results(pause)):
            report = Report(result.epoch, result.error, result.cost, result.best_error, result.stop)
            if self.as_saved and result.stop in ("budget", "patience"):
                report = replace(report, best=self.trainer.model_error())
            # A frozen encoder has no curve, and must not raise the bar at the others' rungs.
            yield replace(report, step=None) if self.trainer.config.frozen else report

    def save(self) -> None:
        save_checkpoint(self.trainer, self.checkpoint)


def _memory() -> dict[str, int]:
    """What this process holds, and how much of that is mapped files that all workers share."""
    memory = psutil.Process().memory_info()
    return {"memory_mb": memory.rss >> 20, "shared_mb": getattr(memory, "shared", 0) >> 20}


@contextmanager
def _if_it_fits(config: Config, device: Device) -> Iterator[None]:
    try:
        yield
    except UnbuildableError as error:
        raise TrialError("refused", str(error)) from None
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if ROOMY * training_bytes(config) < device.total_memory():
            raise LostError(f"something else has taken the memory of {device}") from None
        raise TrialError("too large", f"it ran out of memory on {device}") from None
