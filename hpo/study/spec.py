"""A study's spec: what is searched, for what, and how."""

import math
from collections.abc import Container, Mapping
from typing import Any, Literal, Self

from optuna.distributions import BaseDistribution
from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from hpo.errors import InputError
from hpo.files.toml import Section, flatten
from hpo.study.distributions import dimension_of
from hpo.study.metric import Metric
from hpo.study.space import Dimension, Params, Range, Space, widened
from hpo.study.trial import Trial
from hpo.study.units import read_seconds

MAX_TRIALS, MAX_OBJECTIVES = 100_000, 4
LIMITS = "trials", "budget", "trial_timeout"
"""The keys of `[search]` that a later launch may change."""
FORMER_NAMES = {"sampler": ("gp", "fitted"), "pruner": ("ladder", "halving")}
"""Values that users' files and stored studies hold, and what each is read as."""
EARLIEST, LATEST = 1 / 30, 0.7  # of a trial's length: where an automatic rung may prune
_POWERS = {factor: [2 * factor**power for power in range(30)] for factor in (2, 3)}


class Search(Section):
    """The keys of `[search]` that every learner has."""

    trials: int = Field(
        default=200, ge=1, le=MAX_TRIALS, description="configs to train, complete or pruned"
    )
    budget: int | None = Field(
        default=None, ge=1, description="the most steps that all trials together may take"
    )
    trial_timeout: float | None = Field(
        default=None, gt=0, description="seconds after which a running trial fails"
    )
    seed: int = Field(default=0, ge=0, description="decides the proposals and each trial's seed")
    sampler: Literal["fitted", "tpe", "random"] = Field(
        default="fitted", description="what proposes the next config"
    )
    pruner: Literal["pause", "halving", "median", "none"] = Field(
        default="pause", description="what pauses or stops a trial early"
    )
    rungs: list[int] | None = Field(
        default=[2, 8, 32], description="the steps after which a trial may be paused or pruned"
    )
    keep: float = Field(
        default=0.25,
        gt=0,
        le=1,
        description="the share that goes on from a rung; for pause, what that would cost",
    )
    checkpoints: int = Field(default=40, ge=0, description="the most paused trials kept on disk")
    checkpoint_gb: float = Field(default=8.0, gt=0, description="and the most room that they take")
    finalists: int = Field(
        default=2,
        ge=0,
        le=100,
        description="best configs to re-run beside the baseline; 0 for none",
    )
    reruns: int = Field(default=2, ge=2, le=100, description="fresh seeds a finalist, on average")
    min_delta: float = Field(
        default=0.0, ge=0, description="the lead, beyond the noise, that unseats the baseline"
    )

    @field_validator(*FORMER_NAMES, mode="before")
    @classmethod
    def _current_name(cls, value: object, info: ValidationInfo) -> object:
        former, current = FORMER_NAMES[str(info.field_name)]
        return current if value == former else value

    @field_validator("trial_timeout", mode="before")
    @classmethod
    def _seconds(cls, value: object) -> float | None:
        return read_seconds(value, "trial_timeout")


class InferredSpec(Section):
    """What a study has found out from its trials, and been told since, that its spec lacks."""

    steps: int | None = None
    dimensions: dict[str, Dimension] = Field(default={})
    ranges: dict[str, Range] = Field(default={})
    """As `hpo range` has changed them."""
    unchanged: dict[str, Range] = Field(default={})
    """The same keys' ranges before that."""

    def after(
        self, spec: "StudySpec", trial: Trial, asked: Mapping[str, BaseDistribution]
    ) -> "InferredSpec":
        """With what `trial` has shown. `spec` is as the study was defined."""
        steps, dimensions = self.steps, dict(self.dimensions)
        if trial.state == "COMPLETE" and spec.steps is None:
            steps = max(steps or 0, trial.step) or None
        for key, distribution in asked.items() if spec.space.open else ():
            dimensions[key] = widened(dimensions.get(key), dimension_of(distribution))
        if (steps, dimensions) == (self.steps, self.dimensions):
            return self
        return self.model_copy(update={"steps": steps, "dimensions": dimensions})


class Earlier(Section):
    """What a study keeps of an earlier one, so that its workers need no access to that."""

    name: str
    params: list[Params]
    scores: list[float]
    """The normal score of each config's rank there. Lower is better."""

    def shares_a_key(self, keys: Container[str]) -> bool:
        return any(key in keys for each in self.params for key in each)


class StudySpec(Section):
    model_config = ConfigDict(validate_by_name=True)

    learner: str
    """Which kind of learner it is for. This is a label, and never names code to load."""
    settings: dict[str, Any] = Field(default={})
    """The learner's own, under the dotted keys that a user writes. The search never reads them."""
    request: dict[str, Any] | None = None
    """What the user asked for, by which the learner knows the same command again."""
    description: str = ""
    """A sentence or two for the dashboard and the report."""
    metric: Metric = Metric()
    others: list[Metric] = Field(default=[])
    """Its further objectives."""
    search: Search = Search()
    steps: int | None = Field(default=None, ge=1)
    """A trial's last step. With none, it is learnt from the trials that complete."""
    space: Space
    baseline: Params | None = None
    """The default config, which is the first trial."""
    runs_user_code: bool = Field(default=False, alias="isolated")
    """Such code runs apart from its worker, and is judged as Optuna would judge it."""
    earlier: list[Earlier] = Field(default=[])

    @property
    def metrics(self) -> list[Metric]:
        return [self.metric, *self.others]

    @model_validator(mode="after")
    def _sampler_fits(self) -> Self:
        if self.others and self.search.sampler == "tpe":
            raise InputError("tpe ranks by one objective: leave search.sampler out, or set random.")
        return self

    def check_count(self, count: int, what: str) -> None:
        """Refuse `count` values, which `what` gave, unless there is one for each objective."""
        if count != len(self.metrics):
            raise InputError(
                f"{what} {count} value{'s' * (count != 1)}, and the study has {len(self.metrics)} "
                f"objective{'s' * bool(self.others)}: give one direction for each value."
            )

    @property
    def all_rungs(self) -> list[int]:
        """The steps at which a value is kept, which do not depend on a length learnt late."""
        if self.search.rungs is not None:
            return self.rungs
        return _POWERS[2 if self.search.pruner == "pause" else 3]

    @property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared."""
        if self.search.rungs is None:
            return [rung for rung in self.all_rungs if rung <= LATEST * (self.steps or 0)]
        return sorted({rung for rung in self.search.rungs if 0 < rung < (self.steps or math.inf)})

    @property
    def pruning_rungs(self) -> list[int]:
        """The rungs that decide. Automatic ones that come very early in a long trial do not."""
        earliest = EARLIEST * (self.steps or 0) if self.search.rungs is None else 0
        return [rung for rung in self.rungs if rung >= earliest]

    def decides_at(self, trial: Trial) -> bool:
        """Whether the highest rung that `trial` has reached may pause or prune it."""
        return bool(trial.rungs) and self.all_rungs[len(trial.rungs) - 1] in self.pruning_rungs

    def with_inferred(self, inferred: InferredSpec) -> "StudySpec":
        space = self.space.with_inferred(inferred.dimensions, inferred.ranges)
        return self.model_copy(update={"steps": self.steps or inferred.steps, "space": space})

    @property
    def mode(self) -> Params:
        """Each key's most likely value: its prior, or the default config's, or the middle."""
        baseline = self.baseline or {}
        usual = {
            key: each.nearest(baseline[key]) if key in baseline else each.value(0.5)
            for key, each in self.space.dimensions.items()
        }
        return usual | {k: d.prior for k, d in self.space.dimensions.items() if d.prior is not None}

    @property
    def starts(self) -> list[Params]:
        """The configs that are known without searching: the default, and the priors' centre."""
        space, starts = self.space, [] if self.baseline is None else [self.baseline]
        favoured: Params = {k: d.prior for k, d in space.dimensions.items() if d.prior is not None}
        favoured |= {key: belief.value for key, belief in space.priors.items()}
        centre = space.active(((self.baseline or {}) if space.open else self.mode) | favoured)
        return [*starts, centre] if favoured and centre not in starts else starts

    def is_known(self, trial: Trial) -> bool:
        """Whether it is one of the `starts` of a study with a default config.

        These run to their end. The better is the baseline, which the search has to beat.
        """
        if self.baseline is None or trial.config_id != 1:
            return self.baseline is not None and trial.config_id == 0
        centre = self.starts[1:]
        return any(all(trial.params.get(k, v) == v for k, v in c.items()) for c in centre)

    @property
    def known(self) -> int:
        """How many trials that is true of."""
        return 0 if self.baseline is None else len(self.starts)

    def differences(self, other: "StudySpec") -> dict[str, tuple[Any, Any]]:
        """The keys, as a study file writes them, that make `other` a different search."""
        mine, theirs = self.flat(), other.flat()
        keys = [key for key in mine | theirs if key.removeprefix("search.") not in LIMITS]
        pairs = {key: (mine.get(key), theirs.get(key)) for key in keys}
        return {key: (a, b) for key, (a, b) in pairs.items() if a != b and repr(a) != repr(b)}

    def flat(self) -> dict[str, Any]:
        search = self.search.model_dump() | {f"{self.metric.step}s": self.steps}
        space = {key: each.model_dump() for key, each in self.space.dimensions.items()}
        space |= {key: {"same_as": leader} for key, leader in self.space.ties.items()}
        problem: dict[str, Any] = {
            "learner": self.learner,
            "direction": ", ".join(each.direction for each in self.metrics),
            "metric": ", ".join(each.name for each in self.metrics),
        }
        if self.space.stages:
            problem["stages"] = [stage.model_dump() for stage in self.space.stages]
        return problem | self.settings | flatten({"search": search, "space": space})
