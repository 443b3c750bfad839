"""What a study optimises, and the units in which its trials are counted."""

from collections.abc import Sequence
from typing import Literal

from hpo.files.toml import Section


class Metric(Section):
    name: str = "value"
    """As a sentence has it, such as "validation error"."""
    key: str = "value"
    """As a column or a JSON key has it, such as "error"."""
    direction: Literal["minimize", "maximize"] = "minimize"
    bounds: tuple[float, float] | None = None
    """The least and the greatest value, if there are such."""
    percent: bool = False
    whole: bool = False
    step: str = "step"
    """What a step is called."""
    cost: str | None = None
    """The unit of the cost in a report, if the learner counts one."""
    task: str = ""
    """What it is measured on, as in "The task is ..."."""

    @property
    def short(self) -> str:
        return self.name if self.key == "value" else self.key

    @property
    def label(self) -> str:
        """As an axis has it, whose numbers are percentages if the metric's are."""
        return self.name + " (%)" * self.percent

    @property
    def worst(self) -> float | None:
        return max(self.bounds, key=self.loss) if self.bounds else None

    @property
    def better(self) -> str:
        return "lower is better" if self.direction == "minimize" else "higher is better"

    def loss(self, value: float) -> float:
        """The value, turned so that lower is better."""
        return value if self.direction == "minimize" else -value

    def show(self, value: float) -> str:
        return format(value, ".2%" if self.percent else ",.0f" if self.whole else ".6g")


def unnamed(count: int) -> list[str]:
    """The names of so many objectives that were given none, as Optuna's tables have them."""
    return [f"values_{index}" for index in range(count)] if count > 1 else ["value"]


def shown(metrics: Sequence[Metric], values: Sequence[float]) -> str:
    return ", ".join(f"{m.short} {m.show(v)}" for m, v in zip(metrics, values, strict=False))
