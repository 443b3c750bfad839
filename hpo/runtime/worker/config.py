"""Everything that a worker is told when it starts, and what it says when it ends."""

from dataclasses import dataclass
from pathlib import Path

from hpo.learners.base import Learner, Resources
from hpo.storage.database import OUTAGE_SECONDS
from hpo.storage.study_storage import GRACE_SECONDS
from hpo.storage.url import StorageURL


@dataclass(frozen=True)
class Timing:
    beat: float = 5.0
    """Seconds between a worker's heartbeats."""
    grace: float = GRACE_SECONDS
    outage: float = OUTAGE_SECONDS
    """How long to wait for the database to come back."""
    hang: float = 600.0
    """The least time with no sign of work after which a trial has hung."""


@dataclass(frozen=True)
class WorkerConfig:
    """Sent down a pipe or through Ray, never in arguments: the URL holds the password."""

    url: StorageURL
    study: str
    learner: Learner
    runs: Path
    launch: str
    """Starts the id of each of this launcher's workers."""
    stops: int
    timing: Timing
    is_guest: bool = False
    """It is a thread in a user's process, which it must never end."""


@dataclass(frozen=True)
class WorkerSlot:
    """One worker's identity. A worker that replaces another has its index and a new id."""

    id: str
    index: int
    resources: Resources
    has_spare: bool = False
    """Its pool has another device, on which a trial that fails here can be tried."""


@dataclass(frozen=True)
class WorkerExit:
    """How a worker ended. `status` is an exit status, or minus the signal that killed it."""

    status: int
    message: str = ""
