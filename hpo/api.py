"""The Python front. The command line calls the functions after the public ones, as these do.

This is where a study meets its learner, which is imported only once it is known to be needed.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import optuna
from optuna.study import StudyDirection

from hpo.errors import InputError
from hpo.files import refuse_occupied
from hpo.learners.base import Learner
from hpo.learners.custom import study_file as custom
from hpo.learners.custom.source import Objective
from hpo.reporting import words
from hpo.reporting.export import Export
from hpo.runtime.launching import (
    best_configs,
    changed_code,
    discard_false_start,
    open_for_launch,
    worker_pool,
)
from hpo.runtime.placement import usable_cores
from hpo.runtime.pool import WorkerPool
from hpo.runtime.supervisor import NewlyEnded, Progress, Supervisor
from hpo.storage.database import Database, connect
from hpo.storage.registry import open_study, read_study, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.study.spec import LIMITS, StudySpec
from hpo.tables import flatten

if TYPE_CHECKING:
    from hpo.learners.siamese.evaluation import Evaluation
    from oneshot.config.schema import Config
    from oneshot.training import stopping
    from oneshot.training.trainer import Trainer

PathLike = str | os.PathLike[str]
Notify = Callable[[str], None]
LOG = logging.getLogger("hpo")


@dataclass(frozen=True)
class Winner:
    trial: int
    params: dict[str, Any]
    validation_error: float
    ci95: tuple[float, float] | None
    default_error: float | None
    confirmed: bool
    """Whether the finalists have been re-run on fresh seeds."""
    config: str
    """The TOML that `hpo export` writes."""

    @property
    def value(self) -> float:
        """The same as `validation_error`, by a name that suits any objective."""
        return self.validation_error


@dataclass(frozen=True)
class Result:
    params: dict[str, Any]
    value: float
    trial: int
    study: optuna.Study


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
    request = Launch(
        study=study,
        overrides=overrides,
        runs=Path(runs),
        name=name,
        timeout=timeout,
        workers=workers,
        devices=devices,
        data=_path(data),
        images=_path(images),
    )
    with closing(connect(storage, Path(runs))) as database:
        export = request.run(database)
        if model:
            export.model(export.trial(), Path(runs), Path(model))
        return _winner(export)


def optimize(
    objective: Objective | PathLike,
    *,
    direction: str | StudyDirection | None = None,
    steps: int | None = None,
    budget: int | None = None,
    trials: int | None = None,
    timeout: float | None = None,
    trial_timeout: float | None = None,
    workers: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
) -> Result:
    """Run or resume a study of an Optuna objective, by default minimising it."""
    flags = {
        "direction": direction.name.lower() if isinstance(direction, StudyDirection) else direction,
        "steps": steps,
        "search.trials": trials,
        "search.budget": budget,
        "search.trial_timeout": trial_timeout,
        "search.seed": seed,
    }
    request = Launch(
        study=objective,
        overrides=with_flags(settings, flags),
        runs=Path(runs),
        name=name,
        timeout=timeout,
        workers=workers,
        devices=devices,
    )
    with closing(database := connect(storage, Path(runs))):
        export = request.run(database)
        best = _winner(export)
        database.prepare_optuna()
    view = database.optuna_storage(database.engine)  # which connects again when it is used
    study = optuna.load_study(study_name=export.storage.name, storage=view)
    return Result(best.params, best.value, best.trial, study)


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


def learner_of(
    spec: StudySpec,
    data: Path | None = None,
    images: Path | None = None,
    code: custom.Code | None = None,
) -> Learner:
    """A user's own code is only ever what they name here, never what a database says."""
    if code and images:
        raise InputError("--images is for the Siamese network: have your own code read its data.")
    if code and code.kind != spec.learner:
        raise InputError(f"The study's learner is {spec.learner!r}, not this {code.kind}.")
    if code or spec.learner != "siamese":
        return code.learner(spec) if code else Learner(spec)
    from hpo.learners.siamese.learner import SiameseLearner

    return SiameseLearner(spec, data, images)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """All that `hpo launch` can be told."""

    study: PathLike | Objective | None
    overrides: Mapping[str, Any]
    runs: Path
    name: str | None = None
    timeout: float | None = None
    workers: int | None = None
    devices: Sequence[str] = ()
    data: Path | None = None
    images: Path | None = None
    earlier: str | None = None
    ray: str | None = None
    gpus_per_worker: float | None = None

    def learner(self, database: Database, notify: Notify) -> tuple[str, Learner]:
        """And the study's name."""
        study, code = self.study, custom.read_code(self.study) if self.study else None
        if code is None:
            from hpo.learners.siamese import study_file as siamese

            if study is None:
                study, reason = siamese.default_study(self.devices, self.images)
                notify(f"Using the built-in study {study}, because {reason}.")
        name = self.name or (code.study_name if code else Path(str(study)).stem)
        found = read_study(database, name) if name in study_names(database) else None
        stored = found.definition.spec if found else None
        if code is None:
            if own := self.overrides.keys() & {"direction", "steps"}:
                raise InputError(f"--{own.pop()} is for your own code: leave it out.")
            spec = siamese.load_study(str(study), self.overrides, self.images, stored)
            return name, learner_of(spec, self.data, self.images)
        spec = custom.load_study(code, self.overrides, stored, self.timeout is not None)
        if found and discard_false_start(found, code.learner(spec), self.runs):
            notify(f"No trial of study {name!r} had a value, so it starts again.")
            spec = custom.load_study(code, self.overrides, None, self.timeout is not None)
        return name, learner_of(spec, None, self.images, code)

    @contextmanager
    def opened(
        self, database: Database, name: str, learner: Learner
    ) -> Iterator[tuple[StudyStorage, WorkerPool]]:
        """The study, created or reopened, and the pool to run it with."""
        source = open_study(database, self.earlier) if self.earlier else None
        starts = best_configs(source, learner_of(source.spec)) if source else []
        limits = {
            k: self.overrides[f"search.{k}"] for k in LIMITS if f"search.{k}" in self.overrides
        }
        placement = self.workers, self.devices, self.ray, self.gpus_per_worker
        with worker_pool(learner, database.url, self.runs, *placement) as pool:
            yield open_for_launch(database, name, pool, limits, starts), pool

    def run(self, database: Database) -> Export:
        name, learner = self.learner(database, LOG.info)
        with self.opened(database, name, learner) as (study, pool):
            if notice := changed_code(study, pool):
                LOG.warning(notice)
            ended = NewlyEnded()

            def watch(progress: Progress) -> None:
                for trial in ended(progress.state):
                    level = (
                        logging.WARNING if trial.failed and study.spec.isolated else logging.INFO
                    )
                    LOG.log(level, words.outcome(trial, study.spec.metric))

            Supervisor(study, pool).run(self.timeout, watch)
        return Export(study, learner)


def training(
    config: "Config",
    output: Path,
    device: str | None,
    threads: int | None,
    runs: Path,
    data: Path | None,
    images: Path | None,
    watch: Callable[["Trainer"], Callable[["stopping.Result"], None]] = lambda _: lambda _: None,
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
