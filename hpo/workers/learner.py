"""The seam between the search and training: a config goes in, a stream of results comes out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from oneshot.config import Config
from oneshot.stopping import Result


@dataclass(frozen=True)
class Seat:
    """Where one worker trains."""

    device: str
    threads: int


class TooLargeError(Exception):
    """The network does not fit in the device's memory."""


class Run(Protocol):
    conditions: dict[str, str | int]
    """What else its result depends on: device, precision, threads."""

    def results(self, pause: Callable[[], bool]) -> Iterator[Result]:
        """Every result from the first, until the end or until `pause()` is true."""

    def save(self) -> None:
        """Write the checkpoint."""


class Learner(Protocol):
    def fingerprint(self, config: Config) -> str:
        """Load the data, refuse a config that it cannot serve, and say which data it is."""

    def start(self, config: Config, checkpoint: Path) -> Run:
        """Begin a training, or take it up from `checkpoint` if that exists."""

    def tidy(self) -> None:
        """Give back the memory of a training that has ended."""


Hire = Callable[[Seat, Path | None], Learner]
"""Makes a learner from a seat and the data's path. It is sent to workers, so it is a class."""
