"""A study's spec: what is searched, for what, and how."""

from typing import Any, Literal

from pydantic import Field

from hpo.study.metric import Metric
from hpo.study.space import Params, Space
from hpo.study.trial import Trial
from hpo.tables import Section, flatten

MAX_TRIALS = 100_000


class Search(Section):
    """The keys of `[search]` that every learner has."""

    trials: int = Field(
        default=200, ge=1, le=MAX_TRIALS, description="configs to train, complete or pruned"
    )
    seed: int = Field(default=0, ge=0, description="decides the proposals and each trial's seed")
    sampler: Literal["gp", "tpe", "random"] = Field(
        default="gp", description="what proposes the next config"
    )
    pruner: Literal["ladder", "median", "none"] = Field(
        default="ladder", description="what stops a trial early"
    )
    rungs: list[int] = Field(
        default=[2, 8, 32], description="the steps after which a trial may be pruned"
    )
    keep: float = Field(
        default=0.25, gt=0, le=1, description="the share that the ladder lets go on from a rung"
    )
    finalists: int = Field(
        default=2, ge=0, le=100, description="best configs to re-run beside the default; 0 for none"
    )
    reruns: int = Field(default=2, ge=2, le=100, description="fresh seeds for each finalist")


class StudySpec(Section):
    learner: str
    """Which kind of learner it is for. This is a label, and never names code to load."""
    settings: dict[str, Any] = Field(default={})
    """The learner's own, under the dotted keys that a user writes. The search never reads them."""
    request: dict[str, Any] | None = None
    """What the user asked for, by which the learner knows the same command again."""
    description: str = ""
    """A sentence or two for the dashboard's note, in Markdown."""
    metric: Metric = Metric()
    search: Search = Search()
    steps: int = Field(ge=1)
    """A trial's last step."""
    space: Space
    baseline: Params | None = None
    """The default config. It is the first trial, and what the winner is measured against."""

    @property
    def rungs(self) -> list[int]:
        """The steps at which a trial may be pruned."""
        return sorted({rung for rung in self.search.rungs if 0 < rung < self.steps})

    def is_baseline(self, trial: Trial) -> bool:
        return self.baseline is not None and trial.config_id == 0

    def differences(self, other: "StudySpec") -> dict[str, tuple[Any, Any]]:
        """The keys, as a study file writes them, that make `other` a different search."""
        mine, theirs = self.flat(), other.flat()
        pairs = {key: (mine.get(key), theirs.get(key)) for key in mine | theirs}
        return {key: (a, b) for key, (a, b) in pairs.items() if a != b and key != "search.trials"}

    def flat(self) -> dict[str, Any]:
        search = self.search.model_dump() | {f"{self.metric.step}s": self.steps}
        space = {key: each.model_dump() for key, each in self.space.dimensions.items()}
        space |= {key: {"same_as": leader} for key, leader in self.space.ties.items()}
        problem = {"learner": self.learner, "direction": self.metric.direction}
        return problem | self.settings | flatten({"search": search, "space": space})
