"""The Python front. The command line calls the functions after the public ones, as these do.

This is where a study meets its learner, which is imported only once it is known to be needed.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpo.files import refuse_occupied
from hpo.learners.base import Learner
from hpo.reporting.export import Export
from hpo.runtime.launching import best_configs, open_for_launch, worker_pool
from hpo.runtime.placement import usable_cores
from hpo.runtime.pool import WorkerPool
from hpo.runtime.supervisor import Supervisor
from hpo.storage.database import Database, connect
from hpo.storage.registry import open_study, read_study, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.study.spec import StudySpec
from hpo.tables import flatten

if TYPE_CHECKING:
    from hpo.learners.siamese.evaluation import Evaluation
    from oneshot.config.schema import Config
    from oneshot.training.stopping import Result
    from oneshot.training.trainer import Trainer

PathLike = str | os.PathLike[str]
Notify = Callable[[str], None]


@dataclass(frozen=True)
class Winner:
    trial: int
    params: dict[str, bool | int | float | str]
    validation_error: float
    ci95: tuple[float, float] | None
    default_error: float | None
    confirmed: bool
    """Whether the finalists have been re-run on fresh seeds."""
    config: str
    """The TOML that `hpo export` writes."""


def launch(
    study: PathLike | None = None,
    *,
    trials: int | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
    model: PathLike | None = None,
) -> Winner:
    """Run or resume a study as `hpo launch` does. `model` is a new folder for the weights."""
    if model:
        refuse_occupied(Path(model), "model")
    overrides = with_flags(settings, {"search.trials": trials, "search.seed": seed})
    with closing(connect(storage, Path(runs))) as database:
        name, learner = requested(
            database, study, name, overrides, devices, _path(data), _path(images)
        )
        with launching(database, name, learner, overrides, Path(runs), workers, devices) as started:
            Supervisor(*started).run(timeout)
        export = Export(started[0], learner)
        if model:
            export.model(export.trial(), Path(runs), Path(model))
        return _winner(export)


def winner(
    name: str | None = None, *, storage: str | None = None, runs: PathLike = "hpo-runs"
) -> Winner:
    """A stored study's winner so far."""
    with closing(connect(storage, Path(runs))) as database:
        study = open_study(database, name, newest=not storage)
        return _winner(Export(study, learner_of(study.spec)))


def train(
    config: PathLike,
    output: PathLike,
    *,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
) -> dict[str, Any]:
    """Train as `hpo train` does, and give the summary that the model's `model.toml` has."""
    from hpo.learners.siamese.study_file import load_config

    overrides = with_flags(settings, {"training.seed": seed})
    chosen = load_config(Path(config), overrides, _path(images))
    refuse_occupied(Path(output), "output")
    summary = training(
        chosen, Path(output), device, threads, Path(runs), _path(data), _path(images)
    )
    assert summary is not None  # nothing pauses it
    return summary


def evaluate(
    model: PathLike,
    *,
    images: PathLike | None = None,
    report: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
) -> dict[str, dict[str, Any]]:
    """Score a model as `hpo evaluate` does, and give the document that its `--json` prints."""
    return evaluation(Path(model), _path(images), _path(report), device, _path(data)).document()


def with_flags(settings: Mapping[str, Any] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    return flatten(settings or {}) | {key: v for key, v in flags.items() if v is not None}


def learner_of(spec: StudySpec, data: Path | None = None, images: Path | None = None) -> Learner:
    if spec.learner != "siamese":
        return Learner(spec)
    from hpo.learners.siamese.learner import SiameseLearner

    return SiameseLearner(spec, data, images)


def requested(
    database: Database,
    study: PathLike | None,
    name: str | None,
    overrides: Mapping[str, Any],
    devices: Sequence[str],
    data: Path | None,
    images: Path | None,
    notify: Notify = lambda _: None,
) -> tuple[str, Learner]:
    """The name and the learner of the study that a launch asks for."""
    from hpo.learners.siamese.study_file import default_study, load_study

    if study is None:
        study, reason = default_study(devices, images)
        notify(f"Using the built-in study {study}, because {reason}.")
    name = name or Path(study).stem
    stored = read_study(database, name).spec if name in study_names(database) else None
    return name, learner_of(load_study(os.fspath(study), overrides, images, stored), data, images)


@contextmanager
def launching(
    database: Database,
    name: str,
    learner: Learner,
    overrides: Mapping[str, Any],
    runs: Path,
    workers: int | None,
    devices: Sequence[str],
    earlier: str | None = None,
    ray: str | None = None,
    gpus_per_worker: float | None = None,
) -> Iterator[tuple[StudyStorage, WorkerPool]]:
    """The study, created or reopened, and the pool to run it with."""
    source = open_study(database, earlier) if earlier else None
    starts = best_configs(source, learner_of(source.spec)) if source else []
    with worker_pool(learner, database.url, runs, workers, devices, ray, gpus_per_worker) as pool:
        yield open_for_launch(database, name, pool, overrides.get("search.trials"), starts), pool


def training(
    config: "Config",
    output: Path,
    device: str | None,
    threads: int | None,
    runs: Path,
    data: Path | None,
    images: Path | None,
    watch: Callable[["Trainer"], Callable[["Result"], None]] = lambda _: lambda _: None,
    pause: Callable[[], bool] = lambda: False,
) -> dict[str, Any] | None:
    from hpo.learners.siamese.learner import data_path
    from hpo.learners.siamese.training import train
    from oneshot.inference.formats import SUMMARY

    path, threads = data_path(config, data, images), threads or usable_cores()
    summary = train(config, output, path, device, threads, runs, watch, pause)
    return SUMMARY.write(summary) if summary else None


def evaluation(
    model: Path,
    images: Path | None,
    report: Path | None,
    device: str | None,
    data: Path | None,
    notify: Notify = lambda _: None,
) -> "Evaluation":
    from hpo.learners.siamese.evaluation import evaluate
    from hpo.reporting.page import write_page

    found = evaluate(model, images, data, device, notify)
    if report:
        write_page(report, "model.html", name=model.resolve().name, **found.page())
        notify(f"Wrote {report}.")
    return found


def _path(path: PathLike | None) -> Path | None:
    return Path(path) if path else None


def _winner(export: Export) -> Winner:
    trial, best = export.trial(), export.state.winner
    assert best is not None
    return Winner(
        trial=best.number,
        params=best.params,
        validation_error=best.value.mean,
        ci95=best.value.ci95,
        default_error=best.baseline.mean if best.baseline else None,
        confirmed=best.confirmed,
        config=export.config(trial),
    )
