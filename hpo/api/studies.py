"""Where a study meets its learner, which is imported only once it is known to be needed."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hpo.api.earlier import Sources
from hpo.errors import InputError
from hpo.files.toml import as_list, checked
from hpo.learners.base import Learner
from hpo.learners.custom import study_file as custom
from hpo.learners.custom.objective.source import LOADING, Objective
from hpo.runtime.launcher import launching
from hpo.runtime.launcher.launching import worker_pool
from hpo.runtime.launcher.opening import Request, check_same_code, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.machine.placement import Placement
from hpo.runtime.worker.loop import check_same_problem
from hpo.schedulers.choice import scheduler_for
from hpo.storage.database import Database
from hpo.storage.formats import StudyDefinition
from hpo.storage.registry import check_name, open_study, read_study, stored_directions, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.study.spec import LIMITS, Search, StudySpec
from hpo.study.units import Duration, read_seconds

Notify = Callable[[str], None]
Opened = Iterator[tuple[StudyStorage, WorkerPool]]


def learner_of(
    spec: StudySpec,
    data: Path | None = None,
    images: Path | None = None,
    code: custom.Code | None = None,
) -> Learner:
    """The study's learner. A user's code is what they name here, never what a database says."""
    if code and images:
        raise InputError("--images is for the Siamese network: have your own code read its data.")
    if code and code.kind != spec.learner:
        raise InputError(f"The study's learner is {spec.learner!r}, not this {code.kind}.")
    if code or spec.learner != "siamese":
        return code.learner(spec) if code else Learner(spec)
    from hpo.learners.siamese.learner import SiameseLearner

    return SiameseLearner(spec, data, images)


@dataclass(frozen=True)
class Launch:
    """All that `hpo launch` or `hpo worker` can be told."""

    study: str | os.PathLike[str] | Objective | None
    overrides: Mapping[str, Any]
    placement: Placement
    runs: Path
    name: str | None = None
    data: Path | None = None
    images: Path | None = None
    earlier: Sources = field(default_factory=Sources)
    timeout: Duration | None = None
    arguments: Sequence[str] = ()
    """For a user's script or command."""
    more_trials: int | None = None
    """As Optuna's `n_trials`."""

    def __post_init__(self) -> None:
        if self.name is not None:
            check_name(self.name)
        if self.more_trials is not None:
            if "trials" in self.limits:
                raise InputError("n_trials adds trials, and trials is their total: give only one.")
            checked(Search, {"trials": self.more_trials}, "n_")

    @cached_property
    def seconds(self) -> float | None:
        return read_seconds(self.timeout, "--timeout")

    @cached_property
    def code(self) -> custom.Code | None:
        code = None if self.study is None else custom.read_code(self.study, self.arguments)
        if self.arguments and not code:
            raise InputError("What follows -- is for your own code: leave it out.")
        return code

    @property
    def limits(self) -> dict[str, Any]:
        """The limits that were given. They are no part of the spec: a later launch may differ."""
        given = {key: self.overrides.get(f"search.{key}") for key in LIMITS}
        return {key: value for key, value in given.items() if value is not None}

    def learner(self, database: Database, notify: Notify) -> tuple[str, Learner]:
        """The study's name and its learner."""
        name, spec, stored = self._spec(database, notify)
        if stored and self.earlier.names == [each.name for each in stored.spec.earlier]:
            spec = spec.model_copy(update={"earlier": stored.spec.earlier})
        elif self.earlier.studies and not (stored and stored.starts):
            spec = self.earlier.added_to(spec, database, self.runs, learner_of)
        return name, learner_of(spec, self.data, self.images, self.code)

    def _spec(
        self, database: Database, notify: Notify
    ) -> tuple[str, StudySpec, StudyDefinition | None]:
        if LOADING in os.environ:
            raise InputError(
                "The objective's file starts a study when it is imported: "
                'put that call under `if __name__ == "__main__":`.'
            )
        study, code, timed, reason = self.study, self.code, bool(self.seconds), ""
        if code is None:
            from hpo.learners.siamese import default_study
            from hpo.learners.siamese import study_file as siamese

            if study is None and not self.images:
                gpus = launching.cluster_has_gpus(self.placement) if self.placement.ray else None
                study, reason = default_study.for_machine(self.placement.devices, gpus)
        name = self.name or (code.study_name if code else Path(str(study or "images")).stem)
        found = read_study(database, name) if name in study_names(database) else None
        definition = found.definition if found else None
        stored = definition.spec if definition else None
        if study is None and self.images:
            study, reason = default_study.for_images(self.images, self.overrides, stored)
        if reason:
            notify(f"Using the built-in study {study}, because {reason}.")
        limits = [f"search.{key}" for key in LIMITS]
        overrides = {k: v for k, v in self.overrides.items() if k not in limits}
        if code is None:
            if own := self.overrides.keys() & {"direction", "metric", "steps"}:
                raise InputError(f"--{own.pop()} is for your own code: leave it out.")
            spec = siamese.load_study(str(study), overrides, self.images, stored)
            for line in default_study.licences(spec) if not stored else ():
                notify(line)
            if spec.settings.get("data.with_validation"):
                raise InputError(
                    "A search cannot train on the classes that score it: "
                    "leave data.with_validation to `hpo train`."
                )
            return name, spec, definition
        if "search.also" in overrides:
            raise InputError("--also is for the Siamese network: give --direction for each value.")
        unlimited = "trials" not in self.limits and (timed or "budget" in self.limits)
        if self.name and not code.table and (direction := stored_directions(database, name)):
            names = {"metric": [each.name for each in stored.metrics]} if stored else {}
            alike = len(as_list(overrides.get("direction", direction))) == len(direction)
            # As Optuna's `load_study` has it.
            overrides = {"direction": direction} | (names if alike else {}) | overrides
        return name, custom.load_study(code, overrides, stored, unlimited), definition

    def pool(self, database: Database, learner: Learner) -> AbstractContextManager[WorkerPool]:
        return worker_pool(learner, database.url, self.runs, self.placement)

    def open(self, database: Database, name: str, pool: WorkerPool) -> StudyStorage:
        """The study, created or reopened."""
        request = Request(self.limits, self.more_trials, bool(self.name))
        study = open_for_launch(database, name, pool, request)
        _check_room(study, pool)
        return study

    @contextmanager
    def joined(self, database: Database, newest: bool, wait: bool) -> Opened:
        """A study that another launched, and a pool to help with it."""
        name, own = self.name, self.code
        if self.study and not own:
            raise InputError(f"{self.study} is not FILE.py:FUNCTION or a study file with code.")
        while wait and not any(name in (None, each) for each in study_names(database)):
            time.sleep(1)
        if own and name is None and own.study_name in study_names(database):
            name = own.study_name
        study = open_study(database, name, newest)
        if study.spec.runs_user_code and not own:
            raise InputError(
                f"Study {study.name!r} runs your own {study.spec.learner}, and a worker must be "
                "told which: give it the FILE.py:FUNCTION or the study file."
            )
        learner = learner_of(study.definition.spec, self.data, self.images, own)
        with self.pool(database, learner) as pool:
            hours = learner.core_hours() / max(each.threads for each in pool.resources)
            if hours > 1 and not self.placement.devices and pool.resources[0].device == "cpu":
                raise InputError(
                    f"A trial of study {study.name!r} would take about {hours:.0f} h on this CPU, "
                    "and the study would wait for it: join from a GPU, or give --device cpu."
                )
            check_same_problem(study, learner, fingerprint := pool.fingerprint())
            check_same_code(study, learner.call, fingerprint)
            _check_room(study, pool)
            yield study, pool


def _check_room(study: StudyStorage, pool: WorkerPool) -> None:
    if not scheduler_for(study.spec).is_done(study.state()):  # or no worker will start
        study.database.check_room(len(pool.resources))
