"""Creating or resuming a study, putting workers on it, and sending them away."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.learners.base import Learner
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.placement import place_here
from hpo.runtime.pool import WorkerPool
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker import check_same_problem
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
from hpo.tables import checked

STOP_SECONDS = 20.0


def versions(packages: Sequence[str]) -> dict[str, str]:
    return {name: metadata.version(name) for name in ("hpo", *packages, "optuna")}


@contextmanager
def worker_pool(
    learner: Learner,
    url: StorageURL,
    runs: Path,
    workers: int | None = None,
    devices: Sequence[str] = (),
    ray: str | None = None,
    gpus_per_worker: float | None = None,
    threads: int | None = None,
) -> Iterator[WorkerPool]:
    """Processes on this machine, or with `ray`, actors on the cluster at that address."""
    if (ray and devices) or (not ray and gpus_per_worker is not None):
        raise InputError("--device is for this machine and --gpus-per-worker for --ray: drop one.")
    if not ray:
        yield WorkerPool(learner, place_here(learner, devices, workers, threads), runs.resolve())
        return
    from hpo.runtime.ray_pool import Cluster, connected

    with connected(ray):
        cluster = Cluster(url, workers, gpus_per_worker, threads)
        yield WorkerPool(learner, cluster.resources, runs.resolve(), cluster.start)


def cluster_has_gpus(ray: str, gpus_per_worker: float | None) -> bool:
    """Whether workers on the cluster at that address would train on GPUs."""
    from hpo.runtime.ray_pool import connected, gpu_share

    with connected(ray):
        return gpu_share(gpus_per_worker) > 0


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
    """A range may be as the study began with it, or as `hpo range` has left it."""
    first, now = (each.differences(spec) for each in (storage.definition.spec, storage.spec))
    changed = tuple(f"space.{key}." for key in storage.spec.space.changed)
    keys = [key for key in first if key in now or not key.startswith(changed)]
    if listed := [f"{key} is {first[key][0]!r} there, {first[key][1]!r} here" for key in keys]:
        more = f", and {len(listed) - 3} more" if len(listed) > 3 else ""
        ends = any(key.startswith("space.") and key.endswith((".low", ".high")) for key in keys)
        raise InputError(
            f"Study {storage.name!r} already exists with other settings "
            f"({'; '.join(listed[:3])}{more}): use the same ones to resume it, or another --name."
            + " `hpo range` changes a range in place."
            * ends
        )


def discard_false_start(storage: StudyStorage, learner: Learner, runs: Path) -> bool:
    """Delete a study of a user's code that has not one value to lose, if it is in the way.

    That is what a mistake in the code or the space leaves, and its trials should not count.
    """
    state, spec = storage.state(), storage.definition.spec
    in_the_way = state.finished or spec.differences(learner.spec)
    empty = all(
        trial.failed or (trial.value is None and not trial.finished) for trial in state.rows
    )
    if not (spec.runs_user_code and in_the_way and empty) or storage.live_workers():
        return False
    delete_study(storage.database, storage.name, storage.definition.uid)
    RunFolder(runs, storage).delete()
    return True


def changed_code(storage: StudyStorage, pool: WorkerPool) -> str | None:
    """What to tell a user whose own code is not what the study began with."""
    stored = storage.definition.fingerprint
    if not storage.spec.runs_user_code or (here := pool.fingerprint()) == stored:
        return None
    return (
        f"The code here ({here}) differs from the code that study {storage.name!r} began with "
        f"({stored}). If its values no longer compare, stop and use another name."
    )


def unused_keys(spec: StudySpec, state: StudyState) -> list[str]:
    """What a study file says of parameters that its objective has never asked for."""
    space, used = spec.space, {key for trial in state.trials for key in trial.params}
    named = {*space.dimensions, *space.priors, *space.fixed, *(spec.baseline or {})}
    return sorted(named - used) if space.open and state.winner else []


def stop_study(storage: StudyStorage) -> int:
    """Ask every worker to leave, wait a while, and say how many are left."""
    storage.write(Transaction.request_stop)
    deadline = time.monotonic() + STOP_SECONDS
    while (live := storage.live_workers()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return live
