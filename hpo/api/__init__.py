"""The Python front. It shares `studies` and `models` with the command line."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.study import StudyDirection

from hpo.api.models import evaluation, training
from hpo.api.studies import LOG, Launch, learner_of
from hpo.api.this_machine import on_free_cores
from hpo.errors import InputError
from hpo.files import refuse_occupied
from hpo.learners.custom.source import Objective
from hpo.reporting.export import Export
from hpo.storage.database import connect
from hpo.storage.registry import open_study
from hpo.tables import flatten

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
    flags = {"search.trials": trials, "search.seed": seed, **image_flags(images, labels, encoder)}
    overrides = with_flags(settings, flags)
    request = Launch(
        study=study,
        overrides=overrides,
        runs=Path(runs),
        name=name,
        timeout=timeout,
        workers=workers,
        threads=threads,
        devices=devices,
        data=_path(data),
        images=_path(images),
    )
    with closing(connect(storage, Path(runs))) as database:
        export = request.run(database)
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
        threads=threads,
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
    labels: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
) -> dict[str, Any]:
    """Train as `hpo train` does, and give the summary that the model's `model.toml` has."""
    from hpo.learners.siamese.study_file import load_config

    overrides = with_flags(settings, {"training.seed": seed, **image_flags(images, labels)})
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
    support: PathLike | None = None,
    pairs: PathLike | None = None,
    false_accepts: float | None = None,
    labels: str | None = None,
    report: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
) -> dict[str, dict[str, Any]]:
    """Score a model as `hpo evaluate` does, and give the document that its `--json` prints."""
    found = evaluation(
        Path(model),
        _path(images),
        _path(report),
        device,
        _path(data),
        LOG.info,
        support=_path(support),
        pairs=_path(pairs),
        labels=labels,
        false_accepts=false_accepts,
    )
    return found.document()


def image_flags(
    images: PathLike | None, labels: str | None, encoder: str | None = None
) -> dict[str, Any]:
    if (labels or encoder) and not images:
        raise InputError(
            f"--{'labels' if labels else 'encoder'} is for your own images: give --images."
        )
    return {"data.labels": labels, "space.encoder.name": encoder}


def with_flags(settings: Mapping[str, Any] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    return flatten(settings or {}) | {key: v for key, v in flags.items() if v is not None}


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
