"""One row of a study: a config's attempt at training, and what came of it."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import Annotated, Any, Literal

from optuna.distributions import BaseDistribution
from pydantic import Field, SkipValidation

from hpo.study.metric import Metric
from hpo.study.space import Params, Value

State = Literal["WAITING", "RUNNING", "PAUSED", "COMPLETE", "PRUNED", "FAILED", "LOST"]
"""FAILED is the config's own result. LOST is an attempt that a machine lost, and is tried again."""
Ending = Literal["budget", "patience", "diverged", "pruned"]
Stop = Literal[Ending, "paused", "too large", "error", "timed out", "given up", "refused", "lost"]
Environment = dict[str, str | int]
VOID = -1
"""The config of a lost attempt that no retry follows, because the whole study began again."""
CONSTRAINT = "constraints:"  # starts the system attribute that Optuna keeps one in
MAX_STEP = 2**31 - 1  # the most that Optuna's column holds


class Cause(StrEnum):
    """Why an attempt was lost."""

    FAULT = auto()
    SILENCE = auto()
    HANG = auto()
    DEVICE = auto()
    """It failed, and another device is to show whether that was its own fault."""


@dataclass(frozen=True)
class Report:
    """What a learner says of a running trial."""

    step: int | None
    """None at an end that is no point of the curve, such as a returned value."""
    value: float | None
    """None, at an end, leaves the last value standing."""
    cost: float = 0.0
    """Of the whole trial so far."""
    best: float | None = None
    """From a learner that keeps its best state: that state's value, which judges the trial."""
    stop: Ending | None = None
    """Why the trial ends here, if it does."""
    others: tuple[float, ...] = ()
    """The further objectives' values. Only a complete trial must give them."""


@dataclass(frozen=True)
class Annotation:
    """What a learner with an open space adds to its trial: parameters, and Optuna's attributes."""

    params: dict[str, tuple[Value, BaseDistribution]] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    system_attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """It is stored field by field, under its aliases, so a change may need a migration."""

    number: int = -1
    """Optuna's number for the row."""
    state: State = "RUNNING"
    config_id: Annotated[int, Field(alias="ordinal")]
    """Which config this is, counting from 0. A retry and a finalist's re-run keep it."""
    rerun: int | None = None
    """For a finalist: which fresh seed this is."""
    params: Params
    proposal: SkipValidation[Params] = field(default_factory=dict)
    """In an open space: the sampler's values, of which `params` are those asked for so far."""
    seed: int
    attempt: int = 1
    worker: str | None = None
    checkpoint: str | None = None
    """Its name in the study's folder."""
    queued: bool = False
    """A user asked for it, so it runs to its end."""

    first_step: int | None = None
    step: int = 0
    """The last that was reported."""
    rungs: tuple[float, ...] = ()
    """Its value at each rung that it has reached."""
    configs_at_rung: Annotated[tuple[int, ...], Field(alias="begun_then")] = ()
    """How many configs had begun when it reached each rung."""
    configs_at_end: Annotated[int, Field(alias="begun_at_end")] = 0
    redone: int = 0
    """Steps that it took again, because its checkpoint was gone."""
    value: float | None = None
    """The latest. A trial that failed, or last reported NaN, has none."""
    best: float | None = None
    """The best that it has reported at a step."""
    others: tuple[float, ...] = ()
    """The latest values of the further objectives, if it has given any."""
    others_at_rungs: tuple[tuple[float, ...], ...] = ()
    constraints: dict[str, float] = field(default_factory=dict)
    """Optuna's: it is feasible if none is above zero."""
    stop: Stop | None = None
    """On a running trial, "pruned" or "paused" is a request that its learner has yet to act on."""
    cause: Cause | None = None
    detail: str = ""
    traceback: str = ""
    cost: float = 0.0
    seconds: float = 0.0
    """Spent in the learner."""
    environment: Annotated[Environment, Field(alias="conditions")] = field(default_factory=dict)
    """What else its result depends on, such as the device, and the worker's memory."""

    @property
    def finished(self) -> bool:
        """Whether it counts towards the study's target."""
        return self.state in ("COMPLETE", "PRUNED", "FAILED")

    @property
    def open(self) -> bool:
        return self.state in ("WAITING", "RUNNING", "PAUSED")

    @property
    def paused(self) -> bool:
        return self.state == "PAUSED"

    @property
    def failed(self) -> bool:
        return self.state == "FAILED"

    @property
    def feasible(self) -> bool:
        return all(value <= 0 for value in self.constraints.values())

    @property
    def values(self) -> tuple[float, ...]:
        return () if self.value is None else (self.value, *self.others)

    @cached_property
    def steps_taken(self) -> int:
        """The steps that it has cost. A step 0 is one, and so is an end with no report."""
        return max(self.step + (self.first_step == 0), int(self.finished)) + self.redone

    @cached_property
    def signature(self) -> frozenset[tuple[str, str]]:
        """Of the values that it has used, or until that is known, of those proposed for it."""
        return signature((self.open and not self.rungs and self.proposal) or self.params)

    @property
    def label(self) -> str:
        """A name that its attempts share."""
        return f"config-{self.config_id}" + ("" if self.rerun is None else f"-rerun-{self.rerun}")

    def in_optuna(self, metric: Metric) -> tuple[str, float | None]:
        """Its state and value as Optuna, `status` and the CSV show them.

        Where the metric has a worst value, a failure shows as pruned with it, so plots include it.
        """
        if self.paused:
            return "RUNNING", self.value
        if self.failed and metric.worst is not None and self.stop != "refused":
            return "PRUNED", metric.worst
        return "FAIL" if self.state in ("FAILED", "LOST") else self.state, self.value


@dataclass(frozen=True)
class Queued:
    """A row that `hpo enqueue` or Optuna's `enqueue_trial` has added, and no worker has begun."""

    number: int
    params: Params
    preferred: Params = field(default_factory=dict)
    """Values for other keys, which give way to the ranges that an objective asks with."""


def signature(params: Params) -> frozenset[tuple[str, str]]:
    """By this 1 and 1.0 differ, as two choices may, and NaN is NaN."""
    return frozenset((key, repr(value)) for key, value in params.items())


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1
