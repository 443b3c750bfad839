"""What this machine's devices and data will do with a Siamese study."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from hpo.errors import InputError
from hpo.learners.base import Learner
from hpo.learners.diagnostics import Finding
from hpo.learners.siamese.default_study import for_machine
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.schedulers.choice import scheduler_for
from hpo.study.state import StudyState
from hpo.study.trials import Trials
from oneshot.config.shapes import images_per_step, steps_per_epoch
from oneshot.data.data_module import load_data
from oneshot.data.datasets import downloads, mnist
from oneshot.data.datasets.archives import open_archive
from oneshot.nn.devices import HOST, Device, find_device, is_out_of_memory
from oneshot.nn.gpus import gpu_names
from oneshot.nn.threads import using_threads
from oneshot.training.allocator import keep_freed_memory
from oneshot.training.diagnostics import check_numerics, images_per_second
from oneshot.training.trainer import Trainer

TIMED_SECONDS = 2.0
OVERHEAD = 1.4  # validating, setting up, and networks that run less well than the default

Workers = Callable[[Learner, str], int]
"""How many workers a launch would start on a device."""


def device_findings(names: list[str], count_workers: Workers) -> Iterator[Finding]:
    if not gpu_names() and shutil.which("nvidia-smi"):
        cause = f"an NVIDIA driver is installed, but torch {torch.__version__} can use no GPU"
        fix = "check CUDA_VISIBLE_DEVICES, and that torch is a CUDA build that the driver supports"
        yield Finding("cuda", "note", f"{cause}: {fix}")
    for name in names or [HOST, *gpu_names()]:
        try:
            device = find_device(name)
            with using_threads(1):  # as in a worker, and more would crawl on a busy machine
                found = list(_examine(device, count_workers))
        except InputError as error:
            found = [Finding(name, "wrong", str(error))]
        except RuntimeError as error:
            if not (device.is_gpu and (is_out_of_memory(error) or "CUDA" in str(error))):
                raise
            cause = str(error).partition("\n")[0]
            text = f"it cannot train ({cause}): see what `nvidia-smi` says"
            found = [Finding(name, "wrong", text)]
        yield from found


def _examine(device: Device, count_workers: Workers) -> Iterator[Finding]:
    name = for_machine([str(device)])[0]
    learner, subject = SiameseLearner(spec := load_study(name)), str(device)
    # The same work, with no download.
    config = learner.configs.default.replace({"data.source": "glyphs"})
    dataset, workers = load_data(config), count_workers(learner, subject)
    found = check_numerics(config, dataset, device)
    memory = f", {device.free_memory() / 1e9:.0f} GB free" if device.is_gpu else ""
    yield Finding(subject, "ok", f"{device.model}{memory}; trains in {found.precision}")
    check = (
        f"against float32 on the CPU, the loss differs by {found.loss_gap:.2%} and the gradients' "
        f"cosine is {found.gradient_cosine:.3f}"
    )
    fix = ": use --set training.precision=float32, and update torch and the driver"
    yield Finding(subject, "ok" if found.sound else "wrong", check + ("" if found.sound else fix))

    keep_freed_memory()
    rate = images_per_second(Trainer(config, dataset, device), TIMED_SECONDS)
    planned = scheduler_for(spec).steps_left(StudyState(Trials(), Trials(), spec.search.trials))
    epochs = sum(planned) + learner.configs.epochs
    images = epochs * steps_per_epoch(config) * images_per_step(config)
    # Each CPU worker has a core to itself, while a GPU's workers share it.
    minutes = OVERHEAD * images / (rate if device.is_gpu else rate * workers) / 60
    speed = f"{rate:,.0f} images/s{'' if device.is_gpu else ' on one core'}"
    length = f"the {spec.search.trials} trials of {name} will take about {minutes:.0f} min"
    yield Finding(subject, "ok", f"{speed}; {length} (workers: {workers})")


def data_findings(data: Path | None) -> Iterator[Finding]:
    for folder in dict.fromkeys(file.folder for file in downloads.DOWNLOADS):
        files = [file for file in downloads.DOWNLOADS if file.folder == folder]
        found = {file.name: downloads.find(file, data) for file in files}
        place = downloads.data_folder(data) / folder
        if missing := [name for name, path in found.items() if path is None]:
            text = f"{place} lacks {', '.join(missing)}: put them there, or set HPO_DATA"
            yield Finding(folder, "note", f"{text}; otherwise they are downloaded when needed")
            continue
        try:
            if folder == "mnist":
                mnist.read_digits(data)
            else:
                for path in filter(None, found.values()):
                    with open_archive(path) as archive:
                        if not archive.matches(r".+\.png"):
                            raise archive.damaged("it holds no drawing")
            yield Finding(folder, "ok", f"in {place}")
        except InputError as error:
            yield Finding(folder, "wrong", str(error))
