"""The Python front. It shares `studies` and `models` with the command line."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.study import StudyDirection

from hpo.api.models import Test, on_free_cores
from hpo.api.studies import Launch, learner_of, overrides_of
from hpo.files.disk import refuse_occupied
from hpo.learners.custom.source import Objective
from hpo.reporting import words
from hpo.reporting.export import Export
from hpo.runtime.launcher.launching import run_study
from hpo.runtime.launcher.supervisor import NewlyEnded, Progress
from hpo.runtime.machine.placement import Placement
from hpo.storage.database import Database, connect
from hpo.storage.registry import open_study

LOG = logging.getLogger("hpo")

PathLike = str | os.PathLike[str]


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
    threads: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    labels: str | None = None,
    encoder: str | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
    model: PathLike | None = None,
) -> Winner:
    """Run or resume a study as `hpo launch` does. `model` is a new folder for the weights."""
    if model:
        refuse_occupied(Path(model), "model")
    own = {"images": images, "labels": labels, "encoder": encoder}
    overrides = overrides_of(settings, trials=trials, seed=seed, **own)
    placement = Placement(workers, threads, devices)
    request = Launch(study, overrides, placement, Path(runs), name, _path(data), _path(images))
    with closing(connect(storage, Path(runs))) as database:
        export = _run(request, database, timeout)
        if model:
            with on_free_cores():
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
    threads: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
) -> Result:
    """Run or resume a study of an Optuna objective, by default minimising it."""
    direction = direction.name.lower() if isinstance(direction, StudyDirection) else direction
    limits = {"trials": trials, "budget": budget, "trial_timeout": trial_timeout}
    overrides = overrides_of(settings, direction=direction, steps=steps, seed=seed, **limits)
    request = Launch(objective, overrides, Placement(workers, threads, devices), Path(runs), name)
    with closing(database := connect(storage, Path(runs))):
        export = _run(request, database, timeout)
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
    labels: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
) -> dict[str, Any]:
    """Train as `hpo train` does, and give the summary that the model's `model.toml` has."""
    from hpo.learners.siamese.learner import data_path
    from hpo.learners.siamese.study_file import load_config
    from oneshot.training import run

    overrides = overrides_of(settings, images=images, labels=labels, **{"training.seed": seed})
    chosen = load_config(Path(config), overrides, _path(images))
    refuse_occupied(Path(output), "output")
    with on_free_cores(threads, warn=True):
        source = data_path(chosen, _path(data), _path(images))
        summary = run.train(chosen, output, data=source, device=device, runs=runs)
    assert summary is not None  # nothing pauses it
    return summary


def evaluate(
    model: PathLike,
    *,
    images: PathLike | None = None,
    support: PathLike | None = None,
    pairs: PathLike | None = None,
    false_accepts: float | None = None,
    labels: str | None = None,
    report: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
) -> dict[str, dict[str, Any]]:
    """Score a model as `hpo evaluate` does, and give the document that its `--json` prints."""
    test = Test(_path(images), _path(support), _path(pairs), labels, false_accepts, _path(data))
    return test.run(Path(model), device, _path(report), LOG.info).document()


def _run(request: Launch, database: Database, timeout: float | None) -> Export:
    """Run a study to its end, logging each trial."""
    name, learner = request.learner(database, LOG.info, bool(timeout))
    ended, spec = NewlyEnded(), learner.spec

    def watch(progress: Progress) -> None:
        for trial in ended(progress.state):
            log = LOG.warning if trial.failed and spec.runs_user_code else LOG.info
            log(words.outcome(trial, spec.metric))

    with request.opened(database, name, learner) as (study, pool):
        run_study(study, pool, timeout, watch)
    return Export(study, learner)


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
