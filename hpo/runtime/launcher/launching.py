"""Putting workers on a study, and sending them away."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hpo.learners.base import Learner
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.launcher.supervisor import Ending, Progress, Supervisor
from hpo.runtime.machine.placement import Placement, place_here
from hpo.schedulers.choice import scheduler_for
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.storage.url import StorageURL

STOP_SECONDS = 20.0

LOG = logging.getLogger("hpo")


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


def run_study(
    storage: StudyStorage,
    pool: WorkerPool,
    timeout: float | None,
    watch: Callable[[Progress], None],
    interrupt: threading.Event | None = None,
) -> Ending:
    """Supervise the study to its end. Warn of a launch that runs nothing, and of unused keys."""
    if scheduler_for(storage.spec).is_done(state := storage.state()):
        limit = "--budget" if state.budget_spent else "--trials"
        LOG.warning(
            f"Nothing was run: study {storage.name!r} is at its limit, so this is its stored "
            f"result. Give a larger {limit} to go on, or another --name to start again."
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
