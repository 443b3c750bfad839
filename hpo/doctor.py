"""What this machine will do with a study, and what stands in the way."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from hpo.errors import StudyError
from hpo.launching import default_study
from hpo.search.agenda import Agenda
from hpo.storage.catalogue import study_names
from hpo.storage.database import Database
from hpo.study_file import load_study
from hpo.workers.placement import seats_here
from oneshot.allocator import keep_freed_memory
from oneshot.checkup import agreement, images_per_second
from oneshot.data import downloads, mnist
from oneshot.data.archives import Archive
from oneshot.data.problem import load_problem
from oneshot.devices import HOST, Device, find_device, gpu_names
from oneshot.errors import InputError
from oneshot.shapes import images_per_step, steps_per_epoch
from oneshot.training import Trainer

TIMED_SECONDS = 2.0
OVERHEAD = 1.4  # validating, setting up, and networks that run less well than the default
LEAST_DISK = 2 * 10**9


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "note", "wrong"]
    text: str
    """What was found, and the fix if it needs one."""


def device_findings(names: list[str]) -> Iterator[Finding]:
    devices = [find_device(name) for name in names or [HOST, *gpu_names()]]
    if not gpu_names() and shutil.which("nvidia-smi"):
        yield Finding(
            "cuda",
            "note",
            f"an NVIDIA driver is installed, but torch {torch.__version__} sees no GPU: check "
            "CUDA_VISIBLE_DEVICES, and that torch is a CUDA build that the driver supports",
        )
    for device in devices:
        yield from _examine(device)


def _examine(device: Device) -> Iterator[Finding]:
    name = default_study([str(device)])[0]
    study, subject = load_study(name), str(device)
    config = study.config.replace({"data.source": "glyphs"})  # the same work, with no download
    problem, workers = load_problem(config), len(seats_here(study, [subject], None))
    found = agreement(config, problem, device)
    memory = f", {device.free_memory() / 1e9:.0f} GB free" if device.is_gpu else ""
    yield Finding(subject, "ok", f"{device.model}{memory}; trains in {found.precision}")
    check = (
        f"against float32 on the CPU, the loss differs by {found.loss_gap:.2%} and the gradients' "
        f"cosine is {found.gradient_cosine:.3f}"
    )
    fix = ": use --set training.precision=float32, and update torch and the driver"
    yield Finding(subject, "ok" if found.sound else "wrong", check + ("" if found.sound else fix))

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    keep_freed_memory()
    rate = images_per_second(Trainer(config, problem, device), TIMED_SECONDS)
    torch.set_num_threads(threads)
    epochs = sum(Agenda(study, [], [], study.search.trials).epochs_left()) + study.trial_epochs
    images = epochs * steps_per_epoch(config) * images_per_step(config)
    # Each CPU worker has a core to itself, while a GPU's workers share it.
    minutes = OVERHEAD * images / (rate if device.is_gpu else rate * workers) / 60
    yield Finding(
        subject,
        "ok",
        f"{rate:,.0f} images/s{'' if device.is_gpu else ' on one core'}; the {study.search.trials} "
        f"trials of {name} will take about {minutes:.0f} min (workers: {workers})",
    )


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
                    with Archive(path) as archive:
                        if not archive.matches(r".+\.png"):
                            raise archive.damaged("it holds no drawing")
            yield Finding(folder, "ok", f"in {place}")
        except InputError as error:
            yield Finding(folder, "wrong", str(error))


def storage_findings(database: Database, runs: Path) -> Iterator[Finding]:
    try:
        text = f"{database.address}; studies: {len(study_names(database))}"
        alone = "; for workers on other machines, use PostgreSQL" if database.address.file else ""
        yield Finding("database", "ok", text + alone)
    except (InputError, StudyError) as error:
        yield Finding("database", "wrong", str(error))
    folder = next(each for each in (runs, *runs.absolute().parents) if each.exists())
    free = shutil.disk_usage(folder).free
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield Finding("runs", "wrong", f"cannot write in {folder}: give --runs another folder")
    elif free < LEAST_DISK:
        text = f"{runs} has {free / 1e9:.1f} GB free: make room, or give --runs another folder"
        yield Finding("runs", "note", text)
    else:
        yield Finding("runs", "ok", f"{runs}, with {free / 1e9:.0f} GB free")
