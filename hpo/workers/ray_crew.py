"""Workers as Ray actors. Ray only places and restarts them: the database still coordinates."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hpo.storage.address import Address
from hpo.workers.learner import Seat
from hpo.workers.loop import work
from hpo.workers.orders import Farewell, Orders, Post
from oneshot.errors import InputError

try:
    import ray
except ImportError:
    raise InputError('--ray needs Ray: install this project as ".[ray]".') from None


class Cluster:
    def __init__(self, storage: Address, workers: int | None, gpus: float | None) -> None:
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
        self.seats = [Seat("cuda" if self.gpus else "cpu", 1)] * (workers or max(1, int(room)))

    def start(self, orders: Orders, post: Post) -> "RayHand":
        return RayHand(orders, post, self.gpus)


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

    def work(self, orders: Orders, post: Post) -> Farewell:
        return work(orders, post, self.leave)

    def dismiss(self) -> None:
        self.leave.set()


class RayHand:
    def __init__(self, orders: Orders, post: Post, gpus: float) -> None:
        # An actor does not inherit the launcher's environment, so PGPASSWORD travels in the orders.
        password = orders.address.password or os.environ.get("PGPASSWORD")
        orders = replace(orders, address=replace(orders.address, password=password))
        kind: Any = ray.remote(num_cpus=1, num_gpus=gpus)(_Actor)
        self.actor = kind.options(max_concurrency=2, scheduling_strategy="SPREAD").remote()
        self.result = self.actor.work.remote(orders, post)

    def farewell(self) -> Farewell | None:
        if not ray.wait([self.result], timeout=0)[0]:
            return None
        try:
            farewell: Farewell = ray.get(self.result)
        except ray.exceptions.RayTaskError as error:
            farewell = Farewell(1, f"A worker failed on the cluster: {error.cause!r}.")
        except ray.exceptions.RayError:
            farewell = Farewell(-9)
        self.kill()
        return farewell

    def dismiss(self) -> None:
        self.actor.dismiss.remote()

    def kill(self) -> None:
        ray.kill(self.actor)
