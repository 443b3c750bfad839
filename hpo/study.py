"""A study's definition: the default config, the space around it, and how to search."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from hpo.space import Choice, Params, Space, Value
from oneshot.config import MAX_STEPS_PER_EPOCH, Config
from oneshot.shapes import UnbuildableError, cost_per_epoch, cost_per_step, macs_per_image
from oneshot.tables import Section, flatten

MAX_TRIALS = 100_000


class Search(Section):
    trials: int = Field(default=200, ge=1, le=MAX_TRIALS)
    seed: int = Field(default=0, ge=0)
    sampler: Literal["gp", "tpe", "random"] = "gp"
    pruner: Literal["ladder", "median", "none"] = "ladder"
    epochs: int = Field(default=128, ge=1)
    rungs: list[int] = Field(default=[2, 8, 32])
    keep: float = Field(default=0.25, gt=0, le=1)
    max_macs: float | None = Field(default=None, gt=0)
    equal_cost: bool = False
    finalists: int = Field(default=2, ge=0, le=100)
    reruns: int = Field(default=2, ge=2, le=100)


class Study(Section):
    config: Config
    """The default config, at the retraining budget."""
    search: Search
    space: Space

    @property
    def trial_epochs(self) -> int:
        return min(self.search.epochs, self.config.training.epochs)

    @property
    def rungs(self) -> list[int]:
        """The epochs at which a trial may be pruned."""
        return sorted({rung for rung in self.search.rungs if 0 < rung < self.trial_epochs})

    @property
    def default_params(self) -> Params:
        values = self.config.flat()
        return {key: values[key] for key in self.space.dimensions}

    @property
    def most_demanding(self) -> Config:
        """The default config with the most classes that a trial may want in a batch."""
        if (span := self.space.dimensions.get("batch.classes")) is None:
            return self.config
        most = max(map(int, span.choices)) if isinstance(span, Choice) else span.high
        return self.config.replace({"batch.classes": most})

    def retraining(self, params: Mapping[str, Value], seed: int) -> Config:
        """The config that `params` stand for, at full length."""
        changes = self.space.changes(params, self.config) | {"training.seed": seed}
        config = self.config.replace(changes)
        if not self.search.equal_cost:
            return config
        steps = round(cost_per_epoch(self.config) / cost_per_step(config))
        return config.replace({"batch.per_epoch": min(max(1, steps), MAX_STEPS_PER_EPOCH)})

    def trial_config(self, params: Mapping[str, Value], seed: int) -> Config:
        """The same config cut short: a trial is the start of its own retraining."""
        return self.retraining(params, seed).replace({"training.epochs": self.trial_epochs})

    def admits(self, params: Mapping[str, Value]) -> bool:
        """Whether the network can be built and is within the cost cap."""
        try:
            macs = macs_per_image(self.config.replace(self.space.changes(params, self.config)))
        except UnbuildableError:
            return False
        return self.search.max_macs is None or macs <= self.search.max_macs

    def differences(self, other: "Study") -> dict[str, tuple[Any, Any]]:
        """The keys, as a study file writes them, that make `other` a different search."""
        mine, theirs = self._flat(), other._flat()
        pairs = {key: (mine.get(key), theirs.get(key)) for key in mine | theirs}
        return {key: (a, b) for key, (a, b) in pairs.items() if a != b and key != "search.trials"}

    def _flat(self) -> dict[str, Any]:
        space = self.space.model_dump()
        ties = {f"space.{key}.same_as": leader for key, leader in space["ties"].items()}
        others = flatten({"search": self.search.model_dump(), "space": space["dimensions"]})
        return self.config.flat() | others | ties
