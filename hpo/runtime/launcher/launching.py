"""Creating or resuming a study, putting workers on it, and sending them away."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.files.toml import checked
from hpo.learners.base import Learner
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.launcher.supervisor import Ending, Progress, Supervisor
from hpo.runtime.machine.placement import Placement, place_here
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.loop import check_same_problem
from hpo.samplers.proposer import starts_from
from hpo.storage.database import Database
from hpo.storage.formats import StudyDefinition
from hpo.storage.registry import check_name, create_study, delete_study
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.storage.url import StorageURL
from hpo.study.ranking import ranked
from hpo.study.space import Params
from hpo.study.spec import LIMITS, Search, StudySpec
from hpo.study.state import StudyState

STOP_SECONDS = 20.0

LOG = logging.getLogger("hpo")


def versions(packages: Sequence[str]) -> dict[str, str]:
    return {name: metadata.version(name) for name in ("hpo", *packages, "optuna")}


@contextmanager
def worker_pool(
    learner: Learner, url: StorageURL, runs: Path, placement: Placement
) -> Iterator[WorkerPool]:
    """Processes on this machine, or actors on a Ray cluster."""
    if not placement.ray:
        yield WorkerPool(learner, place_here(learner, placement), runs.resolve())
        return
    from hpo.runtime.launcher.ray_pool import Cluster, connected

    with connected(placement.ray):
        cluster = Cluster(url, placement)
        yield WorkerPool(learner, cluster.resources, runs.resolve(), cluster.start)


def cluster_has_gpus(placement: Placement) -> bool:
    """Whether workers on its Ray cluster would train on GPUs."""
    from hpo.runtime.launcher.ray_pool import connected, gpu_share

    with connected(str(placement.ray)):
        return gpu_share(placement.gpus_per_worker) > 0


def best_configs(storage: StudyStorage, learner: Learner) -> list[Params]:
    """A study's whole configs, the winner first and then the others by rank."""
    state = storage.state()
    best = (state.winner, *ranked(storage.spec, state.trials)[:50])
    return [learner.values(each.params) for each in best if each]


def open_for_launch(
    database: Database,
    name: str,
    pool: WorkerPool,
    limits: Mapping[str, Any] | None = None,
    earlier: Sequence[Params] = (),
) -> StudyStorage:
    """Create the study, or check that the stored one is the same search, and set its limits.

    A limit that neither `limits` nor a change to the study file names stays as it was.
    """
    check_name(name)
    learner, spec = pool.learner, pool.learner.spec
    given = checked(Search, dict(limits or {}), "search.").model_dump(exclude_unset=True)
    definition = StudyDefinition(
        uid=uuid.uuid4().hex,
        spec=spec,
        fingerprint=pool.fingerprint(),
        revision=learner.revision,
        starts=starts_from(spec, learner.is_feasible, earlier),
        versions=versions(learner.packages),
    )
    database.patience = pool.timing.outage  # a first contact that fails is still told at once
    storage = create_study(database, name, definition)
    _check_same_search(storage, spec)
    check_same_problem(storage, learner, definition.fingerprint)
    before, now = (each.search.model_dump(include=set(LIMITS)) for each in (storage.spec, spec))
    changes = {key: now[key] for key in LIMITS if now[key] != before[key]} | given

    def reopen(state: StudyState) -> StudyState:
        return replace(
            state,
            target=max(changes.get("trials", state.target), state.begun),
            budget=changes.get("budget", state.budget),
            trial_timeout=changes.get("trial_timeout", state.trial_timeout),
            closed=False,
            horizon=None,
        )

    Coordinator(storage).update_control(reopen)
    return storage


def _check_same_search(storage: StudyStorage, spec: StudySpec) -> None:
    """Refuse other settings. A range may be as it began, or as `hpo range` has left it."""
    first, now = (each.differences(spec) for each in (storage.definition.spec, storage.spec))
    changed = tuple(f"space.{key}." for key in storage.spec.space.changed)
    keys = [key for key in first if key in now or not key.startswith(changed)]
    if listed := [f"{key} is {first[key][0]!r} there, {first[key][1]!r} here" for key in keys]:
        more = f", and {len(listed) - 3} more" if len(listed) > 3 else ""
        ends = any(key.startswith("space.") and key.endswith((".low", ".high")) for key in keys)
        raise InputError(
            f"Study {storage.name!r} already exists with other settings "
            f"({'; '.join(listed[:3])}{more}): use the same ones to resume it, or another --name."
            + (" `hpo range` changes a range in place." if ends else "")
        )


def discard_false_start(storage: StudyStorage, learner: Learner, runs: Path) -> bool:
    """Delete a study of a user's code that has not one value to lose, if it is in the way.

    That is what a mistake in the code or the space leaves, and its trials should not count.
    """
    state, spec = storage.state(), storage.definition.spec
    in_the_way = state.finished or spec.differences(learner.spec)
    empty = all(t.failed or (t.value is None and not t.finished) for t in state.rows)
    if not (spec.runs_user_code and in_the_way and empty) or storage.live_workers():
        return False
    delete_study(storage.database, storage.name, storage.definition.uid)
    RunFolder(runs, storage).delete()
    return True


def run_study(
    storage: StudyStorage,
    pool: WorkerPool,
    timeout: float | None,
    watch: Callable[[Progress], None],
    interrupt: threading.Event | None = None,
) -> Ending:
    """Supervise the study to its end, and warn of what its user's code or file may have wrong."""
    began_with = storage.definition.fingerprint
    if storage.spec.runs_user_code and (here := pool.fingerprint()) != began_with:
        LOG.warning(
            f"The code here ({here}) differs from the code that study {storage.name!r} began with "
            f"({began_with}). If its values no longer compare, stop and use another name."
        )
    ending = (supervisor := Supervisor(storage, pool, interrupt)).run(timeout, watch)
    state, space = supervisor.coordinator.state, storage.spec.space
    named = {*space.dimensions, *space.priors, *space.fixed, *(storage.spec.baseline or {})}
    unused = named - {key for trial in state.trials for key in trial.params}
    for key in sorted(unused) if space.open and state.winner and ending != "interrupted" else ():
        LOG.warning(f"The study file names {key!r}, which no trial has asked for.")
    return ending


def stop_study(storage: StudyStorage) -> int:
    """Ask every worker to leave, wait a while, and say how many are left."""
    storage.write(Transaction.request_stop)
    deadline = time.monotonic() + STOP_SECONDS
    while (live := storage.live_workers()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return live
