"""`hpo.launch`, `hpo.optimize` and `hpo.winner`."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import optuna
from optuna.study import StudyDirection

from hpo.api.arguments import PathLike, as_in_a_file, overrides_of, path_of
from hpo.api.earlier import Source, Sources
from hpo.api.models import on_free_cores
from hpo.api.objectives import (
    Callback,
    Callbacks,
    Catch,
    LastStudy,
    objective_pool,
    options_of,
    optuna_study,
)
from hpo.api.results import Result, TradeOff, Winner
from hpo.api.studies import Launch, learner_of
from hpo.errors import InputError
from hpo.files.outputs import FOLDER, check_output
from hpo.learners.custom.objective.caller import Caller
from hpo.learners.custom.objective.learner import ObjectiveLearner
from hpo.learners.custom.objective.runner import Options
from hpo.learners.custom.objective.source import Objective
from hpo.reporting import words
from hpo.reporting.export import Export
from hpo.reporting.summary import Summary
from hpo.runtime.launcher.launching import run_study
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.launcher.supervisor import NewlyEnded, Progress
from hpo.runtime.machine.placement import Placement
from hpo.storage.database import connect
from hpo.storage.registry import open_study
from hpo.storage.study_storage import StudyStorage
from hpo.study.trial import Trial
from hpo.study.units import Duration

LOG = logging.getLogger("hpo")
SHOWN = optuna.logging.get_logger("optuna.hpo")  # Optuna shows its lines by default


_LAST = LastStudy()


def launch(
    study: PathLike | None = None,
    *,
    trials: int | None = None,
    timeout: Duration | None = None,
    budget: int | None = None,
    trial_timeout: Duration | None = None,
    workers: int | None = None,
    threads: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    labels: str | None = None,
    encoder: str | None = None,
    same_classes: bool = False,
    also: str | Sequence[str] | None = None,
    learn_from: Source | Sequence[Source] | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
    model: PathLike | None = None,
) -> Winner:
    """Run or resume a study as `hpo launch` does. `model` is a new folder for the weights."""
    check_output(folder := path_of(model), FOLDER)
    own: dict[str, object] = {"images": images, "labels": labels, "encoder": encoder, "also": also}
    own |= {"same_classes": same_classes or None}
    limits = {"trials": trials, "budget": budget, "trial_timeout": trial_timeout}
    overrides = overrides_of(settings, seed=seed, **limits, **own)
    placement, runs = Placement(workers, threads, devices), Path(runs).expanduser()
    if callable(study):
        raise InputError("hpo.launch takes a study's file: give a function to hpo.optimize.")
    places = path_of(data), path_of(images)
    request = Launch(
        study, overrides, placement, runs, name, *places, Sources.of(learn_from), timeout
    )
    with closing(connect(storage, runs)) as database:
        name, learner = request.learner(database, LOG.info)
        with request.pool(database, learner) as pool:
            export = _run(request, request.open(database, name, pool), pool)
        if folder:
            with on_free_cores():
                export.model(export.trial(), runs, folder)
        return _winner(export)


def optimize(
    objective: Objective | PathLike,
    *,
    direction: str | StudyDirection | None = None,
    directions: Sequence[str | StudyDirection] | None = None,
    metrics: Sequence[str] | None = None,
    learn_from: Source | Sequence[Source] | None = None,
    steps: int | None = None,
    budget: int | None = None,
    trials: int | None = None,
    n_trials: int | None = None,
    timeout: Duration | None = None,
    trial_timeout: Duration | None = None,
    callbacks: Iterable[Callback] | None = None,
    catch: Catch | None = None,
    sampler: optuna.samplers.BaseSampler | None = None,
    pruner: optuna.pruners.BasePruner | None = None,
    arguments: Sequence[str] = (),
    workers: int | None = None,
    threads: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
) -> Result:
    """Run a study of an Optuna objective, by default minimising it. `name` resumes one."""
    limits = {"trials": trials, "budget": budget, "trial_timeout": trial_timeout}
    if direction and directions:
        raise InputError("Both direction and directions are given: leave one out.")
    overrides = overrides_of(
        settings,
        direction=direction or directions,
        metric=metrics,
        steps=steps,
        seed=seed,
        **limits,
    )
    placement, runs = Placement(workers, threads, devices), Path(runs).expanduser()
    if not all(map(callable, callbacks := list(callbacks or ()))):
        raise InputError("callbacks is not a list of functions: each takes a study and a trial.")
    with closing(database := connect(storage, runs)):
        request = Launch(
            objective,
            overrides,
            placement,
            runs,
            _LAST.awaited(objective, database) if name is None else name,
            earlier=Sources.of(learn_from),
            timeout=timeout,
            arguments=list(map(str, [arguments] if isinstance(arguments, str) else arguments)),
            more_trials=as_in_a_file(n_trials),
        )
        chosen, learner = request.learner(database, LOG.info)
        options = options_of(request, bool(learner.spec.others), sampler, pruner, catch)
        caller = Caller()
        workers_here: AbstractContextManager[WorkerPool]
        if isinstance(learner, ObjectiveLearner):
            learner.attach(caller, options)
            workers_here = objective_pool(request, database, chosen, learner)
        elif callbacks or options != Options():
            raise InputError("callbacks, catch, sampler and pruner need a Python objective.")
        else:
            workers_here = request.pool(database, learner)
        with workers_here as pool:
            stored = request.open(database, chosen, pool)
            study = optuna_study(stored, options, caller.objects)
            caller.on_trial = Callbacks(callbacks, stored, study) if callbacks else None
            export = caller.serve(lambda: _run(request, stored, pool, caller.interrupt))
        if name is None and callable(objective):
            _LAST.remember(objective, stored)
        best, trial = _winner(export), export.trial()
        if trial.state != "COMPLETE":
            LOG.warning(f"No trial has run to its end: {words.outcome(trial, stored.spec)}.")

        def trade_off(each: Trial) -> TradeOff:
            params = study._storage.get_trial(stored.optuna_id(each)).params
            return TradeOff(each.number, params, list(each.values), export.checkpoint(each, runs))

        won, front = trade_off(trial), list(map(trade_off, export.front))
        return Result(won.params, best.value, best.trial, study, won.checkpoint, front)


def winner(
    name: str | None = None, *, storage: str | None = None, runs: PathLike = "hpo-runs"
) -> Winner:
    """A stored study's winner so far."""
    with closing(connect(storage, Path(runs).expanduser())) as database:
        study = open_study(database, name, newest=not storage)
        return _winner(Export(study, learner_of(study.spec)))


def _run(
    request: Launch, study: StudyStorage, pool: WorkerPool, interrupt: threading.Event | None = None
) -> Export:
    """Run a study to its end, logging each trial."""
    ended, spec = NewlyEnded(), study.spec
    LOG.info(f"Study {study.name}: {words.opening(study.state(), spec)}")

    announce = words.Plan(SHOWN.info)

    def watch(progress: Progress) -> None:
        if not (progress.done or pool.learner.has_pruner):  # which keeps to no plan
            announce(progress.state, progress.spec)
        for trial in ended(progress.state):
            log = LOG.warning if trial.failed and spec.runs_user_code else LOG.info
            log(words.outcome(trial, spec))

    run_study(study, pool, request.seconds, watch, interrupt)
    export = Export(study, pool.learner)
    if spec.earlier:
        SHOWN.info(Summary(study).earlier)
    return export


def _winner(export: Export) -> Winner:
    trial, best = export.trial(), export.state.winner
    assert best is not None
    front = export.front if export.storage.spec.others else []
    return Winner(
        trial=best.number,
        params=best.params,
        validation_error=best.value.mean,
        ci95=best.value.ci95,
        default_error=best.baseline.mean if best.baseline else None,
        confirmed=best.confirmed,
        config=export.config(trial),
        front=[TradeOff(each.number, each.params, list(each.values)) for each in front],
    )
