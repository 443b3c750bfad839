"""Workers as Ray actors. Ray only places and restarts them: the database still coordinates."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hpo.errors import InputError
from hpo.learners.base import Resources
from hpo.runtime.worker import work
from hpo.runtime.worker_config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.storage.url import StorageURL

try:
    import ray
except ImportError:
    raise InputError('--ray needs Ray: install this project as ".[ray]".') from None


class Cluster:
    def __init__(self, storage: StorageURL, workers: int | None, gpus: float | None) -> None:
        """`gpus` is each worker's share: by default one GPU, or none where the cluster has none."""
        if storage.file and sum(node["Alive"] for node in ray.nodes()) > 1:
            raise InputError(
                "A SQLite file cannot be shared between the cluster's machines: "
                "give --storage a PostgreSQL URL."
            )
        resources = ray.cluster_resources()
        available = resources.get("GPU", 0)
        self.gpus = min(1.0, available) if gpus is None else gpus
        if self.gpus > min(1.0, available):
            raise InputError(
                f"--gpus-per-worker is {self.gpus:g}, but a worker uses at most one GPU and the "
                f"cluster has {available:g}: lower it."
            )
        room = min(resources.get("CPU", 1), available / self.gpus if self.gpus else float("inf"))
        self.resources = [Resources("cuda" if self.gpus else "cpu", 1)] * (
            workers or max(1, int(room))
        )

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
        password = config.url.password or os.environ.get("PGPASSWORD")
        config = replace(config, url=replace(config.url, password=password))
        kind: Any = ray.remote(num_cpus=1, num_gpus=gpus)(_Actor)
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
