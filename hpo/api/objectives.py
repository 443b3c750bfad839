"""`hpo.optimize`: where its objective runs, its callbacks, and the study that it gives back."""

import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace

import optuna
from optuna.pruners import BasePruner, MedianPruner
from optuna.samplers import BaseSampler

from hpo.api.studies import Launch
from hpo.errors import InputError
from hpo.learners.base import CALLER, Resources
from hpo.learners.custom.base import visible_gpus
from hpo.learners.custom.objective import forks
from hpo.learners.custom.objective.learner import FunctionLearner, ObjectiveLearner
from hpo.learners.custom.objective.runner import Options
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.launcher.pool import ThreadWorker, WorkerPool
from hpo.runtime.machine.placement import place_here
from hpo.runtime.machine.threads import fixed_threads, usable_cores
from hpo.storage.database import Database
from hpo.storage.objects import Objects, ObjectStorage
from hpo.storage.registry import read_study, study_names
from hpo.storage.study_storage import StudyStorage

LOG = logging.getLogger("hpo")

Callback = Callable[[optuna.Study, optuna.trial.FrozenTrial], object]
Catch = Iterable[type[BaseException]] | type[BaseException]


def options_of(
    request: Launch,
    several: bool,
    sampler: BaseSampler | None,
    pruner: BasePruner | None,
    catch: Catch | None,
) -> Options:
    """A sampler of Optuna's comes with Optuna's default pruner, unless another is chosen."""
    caught = None if catch is None else tuple(catch) if isinstance(catch, Iterable) else (catch,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in caught or ()):
        raise InputError(f"catch is {catch!r}: give classes of exceptions, such as (ValueError,).")
    table = request.code.table.get("search", {}) if request.code else {}
    chosen = {
        key for key in ("sampler", "pruner") if key in table or f"search.{key}" in request.overrides
    }
    for key, given, kind in (("sampler", sampler, BaseSampler), ("pruner", pruner, BasePruner)):
        if not isinstance(given, kind | None):
            raise InputError(f"{key} is {given!r}: give one of optuna.{key}s, or set search.{key}.")
        if given and key in chosen:
            raise InputError(f"Both {key} and search.{key} are given: leave one out.")
    if sampler and request.earlier.studies:
        raise InputError("Only the fitted sampler learns from earlier studies: leave one out.")
    if pruner and several:
        raise InputError("Optuna's pruners judge one objective: leave pruner out, for hpo's own.")
    if sampler and not (pruner or several or "pruner" in chosen):
        pruner = MedianPruner()
    return Options(sampler, pruner, caught)


@contextmanager
def objective_pool(
    request: Launch, database: Database, name: str, learner: ObjectiveLearner
) -> Iterator[WorkerPool]:
    """Workers that are threads of this process, since its sampler and callbacks are here.

    A function runs in this thread, as under Optuna. For several workers, a device of their own or
    a limit on a trial's time, it runs in forks, where they are safe.
    """
    placement, space = request.placement, learner.spec.space
    if learner.has_sampler and (unused := [*space.dimensions, *space.priors]):
        raise InputError(f"space.{unused[0]} is for hpo's own sampler: leave out one of them.")
    with ExitStack() as stack:
        if isinstance(learner, FunctionLearner) and not _forks(request, database, name):
            given = placement.threads
            threads = None if given is None else fixed_threads(given, usable_cores())
            resources = [Resources(CALLER, threads or 0)]
            if threads:
                stack.enter_context(forks.limited_threads(threads))
        elif isinstance(learner, FunctionLearner):
            workers = placement.workers or (None if placement.devices else 1)
            resources = place_here(learner, replace(placement, workers=workers))
            database.close()  # a connection cannot be shared
            made = forks.templates(learner.objective, learner.options, len(resources))
            learner.templates = stack.enter_context(made)
        else:
            resources = place_here(learner, placement)
        learner.reseed = len(resources) > 1
        yield WorkerPool(learner, resources, request.runs.resolve(), ThreadWorker)


def optuna_study(storage: StudyStorage, options: Options, objects: Objects) -> optuna.Study:
    database = storage.database
    view = database.optuna_storage(database.engine)  # which connects again when it is used
    return optuna.Study(storage.name, ObjectStorage(view, objects), options.sampler, options.pruner)


class Callbacks:
    """Each is called once for every trial that this launch ends. A paused one has not ended."""

    def __init__(
        self, callbacks: Sequence[Callback], storage: StudyStorage, study: optuna.Study
    ) -> None:
        self.callbacks, self.study, self.storage = callbacks, study, storage
        self.ended = {trial.number for trial in storage.state().finished}

    def __call__(self, launch: str) -> None:
        study, coordinator = self.study, Coordinator(self.storage)
        # Stopping the study may prune paused trials, which then have their turn.
        while news := [t for t in coordinator.state.finished if t.number not in self.ended]:
            self.ended.update(trial.number for trial in news)
            for trial in (each for each in news if (each.worker or "").startswith(launch)):
                row = study._storage.get_trial(self.storage.optuna_id(trial))
                study._thread_local.in_optimize_loop, study._stop_flag = True, False
                try:
                    for callback in self.callbacks:
                        callback(study, copy(row))
                finally:
                    study._thread_local.in_optimize_loop = False
                if study._stop_flag:
                    coordinator.begin_no_more()


class LastStudy:
    """The study of the last call with no name. Another such call starts a new one, unless trials
    have been queued or added through its result since, which would then be dropped."""

    def __init__(self) -> None:
        self._last: tuple[object, str, str, int] = None, "", "", 0

    def remember(self, objective: object, storage: StudyStorage) -> None:
        self._last = objective, str(storage.database.url), storage.name, _rows(storage)

    def awaited(self, objective: object, database: Database) -> str | None:
        last, url, name, rows = self._last
        same = last == objective if inspect.ismethod(last) else last is objective
        if not same or url != str(database.url):
            return None
        if name not in study_names(database) or _rows(read_study(database, name)) == rows:
            return None
        LOG.warning(
            f"Going on with study {name!r}, since trials were added to it. Give it as name."
        )
        return name


def _rows(storage: StudyStorage) -> int:
    return len(storage.trials.ids)


def _forks(request: Launch, database: Database, name: str) -> bool:
    placement = request.placement
    limit = request.limits.get("trial_timeout")
    if not limit and name in study_names(database):
        limit = read_study(database, name).state().trial_timeout
    several, on_gpus = (placement.workers or 1) > 1, set(placement.devices) - {"cpu"}
    hides_gpus = placement.devices and visible_gpus()
    if not (several or limit or on_gpus or hides_gpus):
        return False
    if (cause := forks.obstacle()) is None:
        return True
    fix = "name it as FILE.py:FUNCTION"
    if on_gpus or hides_gpus:
        raise InputError(f"The objective cannot have its own devices here, as {cause}: {fix}.")
    LOG.warning(
        f"Trials run one at a time in this process, as {cause}. For several workers, or a time "
        f"limit that can end any code, {fix}."
    )
    return False
