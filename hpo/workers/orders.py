"""Everything that a worker is told when it starts, and what it says when it ends."""

from dataclasses import dataclass
from pathlib import Path

from hpo.storage.address import Address
from hpo.storage.database import OUTAGE_SECONDS
from hpo.workers.learner import Hire, Seat


@dataclass(frozen=True)
class Timing:
    beat: float = 5.0
    """Seconds between a worker's signs of life."""
    grace: float = 30.0
    """A worker that is silent for this long is taken for dead."""
    outage: float = OUTAGE_SECONDS
    """How long to wait for the database to come back."""


@dataclass(frozen=True)
class Orders:
    """Sent down a pipe or through Ray, never in arguments: the address holds the password."""

    address: Address
    name: str
    data: Path | None
    runs: Path
    stops: int
    timing: Timing
    hire: Hire


@dataclass(frozen=True)
class Post:
    """One worker's identity."""

    id: str
    slot: int
    seat: Seat


@dataclass(frozen=True)
class Farewell:
    """How a worker ended. `status` is an exit status, or minus the signal that killed it."""

    status: int
    message: str = ""
