"""One row of a study: a configuration's attempt at training, and what came of it."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from hpo.space import Params

State = Literal["WAITING", "RUNNING", "COMPLETE", "PRUNED", "FAIL"]
Stop = Literal["budget", "patience", "pruned", "diverged", "too large", "given up", "lost"]
BROKEN = ("diverged", "too large", "given up")


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True)

    number: int = -1
    """Optuna's number for the row."""
    state: State = "RUNNING"
    ordinal: int
    """Which configuration this is, counting from 0 for the default. A retry keeps it."""
    rerun: int | None = None
    """For a finalist: which fresh seed this is."""
    params: Params
    seed: int
    attempt: int = 1
    worker: str | None = None

    curve: tuple[tuple[int, float], ...] = ()
    """Each validation's epoch and error."""
    rungs: tuple[float, ...] = ()
    """The best error so far at each rung that the trial has reached."""
    error: float | None = None
    """The best error so far; the worst possible for a broken trial."""
    stop: Stop | None = None
    detail: str = ""
    cost: float = 0.0
    """MACs × training images."""
    seconds: float = 0.0
    """Spent training and validating."""
    conditions: dict[str, str | int] = {}
    """The device, precision and thread count, and the worker's memory."""

    @property
    def finished(self) -> bool:
        """Whether it counts towards the study's target."""
        return self.state in ("COMPLETE", "PRUNED")

    @property
    def open(self) -> bool:
        return self.state in ("WAITING", "RUNNING")

    @property
    def broken(self) -> bool:
        return self.stop in BROKEN

    @property
    def epochs(self) -> int:
        return self.curve[-1][0] if self.curve else 0

    @property
    def label(self) -> str:
        """A name that its attempts share, for its checkpoint and its log."""
        return f"config-{self.ordinal}" + ("" if self.rerun is None else f"-rerun-{self.rerun}")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1
