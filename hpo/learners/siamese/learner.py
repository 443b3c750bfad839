"""The Siamese network behind the seam. Torch is imported only by the methods that need it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpo.errors import InputError
from hpo.gpus import Gpu, chosen_devices, listed_gpus
from hpo.learners.base import Job, Learner, Resources, Run
from hpo.learners.siamese.configs import TrialConfigs, encoder_names
from hpo.study.space import Params, Range
from hpo.study.spec import StudySpec
from hpo.study.trial import Trial
from oneshot.config.formats import config_text
from oneshot.config.schema import REVISION, Config
from oneshot.config.shapes import cost_per_epoch, macs_per_image, training_bytes, weight_count

if TYPE_CHECKING:
    from hpo.learners.siamese.run import Runner

COST_PER_CORE_HOUR = 9e13  # as an AVX2 core trains the `omniglot` study


def data_path(config: Config, data: Path | None, images: Path | None) -> Path | None:
    """Which of `--data` and `--images` holds the config's data."""
    if images and config.data.source != "images":
        raise InputError(f"This study is on {config.data.source}: leave out --images.")
    return images if config.data.source == "images" else data


class SiameseLearner(Learner):
    revision = REVISION
    checkpoint_suffix = ".safetensors"
    saves_models = True
    size_label = "Million multiply-accumulates to embed an image"
    packages = ("torch",)
    worker_bytes = 500 * 10**6

    def __init__(
        self, spec: StudySpec, data: Path | None = None, images: Path | None = None
    ) -> None:
        super().__init__(spec)
        self.configs = TrialConfigs(spec)
        path = data_path(self.configs.default, data, images)
        self.data = path and path.absolute()  # a worker on a cluster starts in another folder

    def start(self, job: Job) -> Run:
        config = self.configs.trial(job.params, job.seed)
        costs = self.costs(job.params) if self.spec.others else {}
        return self._runner.start(config, job, self.spec, self.configs.folds, costs)

    def cleanup(self) -> None:
        self._runner.cleanup()

    def fingerprint(self, resources: Resources | None) -> str:
        config = self.configs.most_demanding
        names = encoder_names(config, self.spec.space)
        encoders = [config.encoder.model_copy(update={"name": name}) for name in names]
        return self._runner.fingerprint(config, encoders, resources)

    def is_feasible(self, params: Params) -> bool:
        return self.configs.is_feasible(params)

    def check_range(self, key: str, span: Range) -> None:
        for value in (span.low, span.high):
            self.configs.default.replace({key: value})

    def size(self, params: Params) -> float:
        return self.measures(params)["macs_per_image"] / 1e6

    def costs(self, params: Params) -> dict[str, float]:
        if not self.is_feasible(params):  # a candidate that the search will pass over
            return {"macs": math.inf, "weights": math.inf}
        measures = self.measures(params)
        return {"macs": float(measures["macs_per_image"]), "weights": float(measures["weights"])}

    def measures(self, params: Params) -> dict[str, float]:
        config = self.configs.trial(params, 0)
        if not config.pretrained:
            return {"weights": weight_count(config), "macs_per_image": macs_per_image(config)}
        from oneshot.nn.encoder import encoder_size

        macs, weights = encoder_size(config.encoder)
        return {"weights": weights, "macs_per_image": macs}

    def devices(self, wanted: Sequence[str]) -> dict[str, Gpu | None]:
        """This opens no CUDA context, which would take memory from the workers."""
        from oneshot.nn.devices import find_device
        from oneshot.nn.gpus import gpu_names

        gpus = gpu_names() if not wanted or "cuda" in wanted else []
        found = list(map(find_device, chosen_devices(wanted, gpus)))
        listed = listed_gpus() if any(device.is_gpu for device in found) else {}
        return {str(each): listed.get(each.uuid, Gpu()) if each.is_gpu else None for each in found}

    def training_bytes(self, params: Params) -> int:
        return training_bytes(self.configs.trial(params, 0))

    def core_hours(self) -> float:
        config = self.configs.trial({}, 0)
        cost = 0 if config.pretrained else config.training.epochs * cost_per_epoch(config)
        return cost / COST_PER_CORE_HOUR

    def values(self, params: Params) -> Params:
        return self.configs.retraining(params, 0).flat()

    def config_text(self, trial: Trial, header: Sequence[str], origin: Mapping[str, Any]) -> str:
        config = self.configs.retraining(trial.params, trial.seed)
        threads, precision = (trial.environment.get(key) for key in ("threads", "precision"))
        title = f"Exported by hpo. `hpo train` runs it for up to {config.training.epochs} epochs."
        short = self.configs.trial(trial.params, trial.seed)
        steps = f"--set batch.per_epoch={short.batch.per_epoch} " * (short.batch != config.batch)
        repeat = [
            "To repeat the trial itself, on the same kind of device, give `hpo train`:",
            f"  --set training.epochs={trial.step} {steps}--set training.precision={precision} "
            f"--threads {threads}",
        ]
        if config.pretrained:
            title = "Exported by hpo. `hpo train` fits it again."
        repeats = not (trial.failed or config.pretrained or self.configs.folds > 1)
        return config_text(config, [title, *header, *(repeat if repeats else ())], origin)

    def save_model(self, trial: Trial, checkpoint: Path, folder: Path, device: str | None) -> bool:
        config = self.configs.trial(trial.params, trial.seed)
        return self._runner.save_model(
            config, checkpoint, folder, trial.state == "COMPLETE", device
        )

    def train_model(self, trial: Trial, folder: Path, device: str | None) -> None:
        self._runner.train_model(
            self.configs.trial(trial.params, trial.seed), folder, self.spec, device
        )

    @cached_property
    def _runner(self) -> "Runner":
        from hpo.learners.siamese.run import Runner

        return Runner(self.data)

    def __getstate__(self) -> dict[str, Any]:
        """All but the runner, since each worker loads the data for itself."""
        return {key: value for key, value in vars(self).items() if key != "_runner"}
