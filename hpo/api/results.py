"""What the Python front returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna


@dataclass(frozen=True)
class TradeOff:
    """A trial of the front."""

    trial: int
    params: dict[str, Any]
    values: list[float]
    checkpoint: Path | None = None


@dataclass(frozen=True)
class Winner:
    trial: int
    params: dict[str, Any]
    validation_error: float
    ci95: tuple[float, float] | None
    default_error: float | None
    confirmed: bool
    """Whether the finalists have been re-run on fresh seeds."""
    config: str
    """The TOML that `hpo export` writes."""
    front: list[TradeOff] = field(default_factory=list)
    """Of a study with several objectives."""

    @property
    def value(self) -> float:
        """The same as `validation_error`, by a name that suits any objective."""
        return self.validation_error


@dataclass(frozen=True)
class Result:
    params: dict[str, Any]
    value: float
    trial: int
    study: optuna.Study
    checkpoint: Path | None = None
    """The folder that the winner last saved."""
    front: list[TradeOff] = field(default_factory=list)
    """The feasible, complete trials that no other beats on one objective at no cost in another."""
