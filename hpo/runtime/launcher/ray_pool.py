"""Workers as Ray actors. Ray only places and restarts them: the database still coordinates."""

import logging
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hpo.errors import InputError
from hpo.learners.base import Resources
from hpo.runtime.machine.placement import Placement
from hpo.runtime.worker.config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.runtime.worker.loop import work
from hpo.storage.url import StorageURL

try:
    import ray
except ImportError:
    raise InputError('--ray needs Ray: install this project as ".[ray]".') from None

LEAST_SHARE = 0.001  # Ray counts a GPU in steps of a tenth of this

LOG = logging.getLogger("hpo")


def gpu_share(asked: float | None) -> float:
    """A worker's share of a GPU: by default one, or none where the cluster has none."""
    available: float = ray.cluster_resources().get("GPU", 0)
    if asked is None:
        return min(1.0, available)
    if not (asked == 0 or asked >= LEAST_SHARE):
        raise InputError(f"--gpus-per-worker {asked:g} is no share of a GPU: give 0, 0.25 or 1.")
    if asked > 1:  # a cluster that has no GPU yet may scale up, once a worker asks for one
        raise InputError(f"--gpus-per-worker is {asked:g}, but a worker uses at most one GPU.")
    return asked


class Cluster:
    def __init__(self, storage: StorageURL, placement: Placement) -> None:
        workers, threads = placement.workers, placement.threads
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if storage.file and len(nodes) > 1:
            raise InputError(
                "A SQLite file cannot be shared between the cluster's machines: "
                "give --storage a PostgreSQL URL."
            )
        self.gpus = gpus = gpu_share(placement.gpus_per_worker)
        cores = max([0, *(int(n.get("CPU", 0)) for n in nodes if n.get("GPU") or not gpus)])
        if threads is not None and not 1 <= threads <= (cores or threads):
            raise InputError(f"--threads {threads} fits no node of the cluster: give 1 to {cores}.")
        threads, room = threads or 1, 0
        for node in nodes:
            on_gpus = node.get("GPU", 0) * int(1 / gpus) if gpus else math.inf
            room += int(min(node.get("CPU", 0) // threads, on_gpus))
        if (workers := workers or max(1, room)) > room:
            LOG.warning(
                f"The cluster has room for {room} of {workers} workers: the rest will wait."
            )
        self.resources = [Resources("cuda" if gpus else "cpu", threads)] * workers

    def start(self, config: WorkerConfig, slot: WorkerSlot) -> "RayWorker":
        return RayWorker(config, slot, self.gpus)


@contextmanager
def connected(address: str) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError):
        raise InputError(
            f"There is no Ray cluster at {address}: start one with `ray start --head`."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


class _Actor:
    def __init__(self) -> None:
        self.leave = threading.Event()

    def work(self, config: WorkerConfig, slot: WorkerSlot) -> WorkerExit:
        return work(config, slot, self.leave)

    def request_stop(self) -> None:
        self.leave.set()


class RayWorker:
    def __init__(self, config: WorkerConfig, slot: WorkerSlot, gpus: float) -> None:
        # An actor does not inherit the launcher's environment, so PGPASSWORD travels in the config.
        secrets = {"password": os.environ.get("PGPASSWORD", "")} | config.url.secrets
        config = replace(config, url=replace(config.url, secrets=secrets))
        kind: Any = ray.remote(num_cpus=slot.resources.threads, num_gpus=gpus)(_Actor)
        self.actor = kind.options(max_concurrency=2, scheduling_strategy="SPREAD").remote()
        self.result = self.actor.work.remote(config, slot)

    def poll(self) -> WorkerExit | None:
        if not ray.wait([self.result], timeout=0)[0]:
            return None
        try:
            ended: WorkerExit = ray.get(self.result)
        except ray.exceptions.RayTaskError as error:
            ended = WorkerExit(1, f"A worker failed on the cluster: {error.cause!r}.")
        except ray.exceptions.RayError:
            ended = WorkerExit(-9)
        self.kill()
        return ended

    def request_stop(self) -> None:
        self.actor.request_stop.remote()

    def kill(self) -> None:
        ray.kill(self.actor)
