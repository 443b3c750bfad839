"""A study's winner, and the sentence that names it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hpo.study.metric import Metric
from hpo.study.space import Params
from hpo.study.spec import StudySpec


@dataclass(frozen=True)
class Estimate:
    mean: float
    ci95: tuple[float, float] | None = None

    def show(self, metric: Metric) -> str:
        interval = " to ".join(map(metric.show, self.ci95 or ()))
        return metric.show(self.mean) + (f" (95% interval {interval})" if interval else "")


@dataclass(frozen=True)
class Winner:
    number: int
    config_id: Annotated[int, Field(alias="ordinal")]
    params: Params
    confirmed: bool
    """Whether the finalists have been re-run on fresh seeds."""
    value: Estimate
    baseline: Annotated[Estimate | None, Field(alias="default_value")]
    gain: Estimate | None = None
    """By how much it is better than the baseline."""
    step: int | None = None
    """How far it has trained, if no trial has reached its end."""

    def sentence(self, spec: StudySpec) -> str:
        """The one line by which every command, and the dashboard's note, names the winner."""
        task = f" The task is {spec.metric.task}." if spec.metric.task else ""
        return f"{self._verdict(spec)} {spec.metric.better.capitalize()}.{task}"

    def _verdict(self, spec: StudySpec) -> str:
        metric = spec.metric
        is_baseline = spec.baseline is not None and self.config_id == 0
        which = f"trial {self.number}" + (" (the default config)" if is_baseline else "")
        line = f"Winner: {which}, {metric.name} {self.value.show(metric)}"
        if self.baseline and not is_baseline:
            line += f"; the default config has {self.baseline.show(metric)}"
        if self.step is not None:
            return f"{line}, after {metric.step} {self.step}. No trial has run to its end."
        if not spec.search.finalists:
            return f"{line}. That is the best single run, which is partly luck."
        if not self.confirmed:
            return f"{line}. Unconfirmed: the finalists have not been re-run on fresh seeds."
        if is_baseline:
            return f"{line}, on fresh seeds. The search found nothing better."
        if self.gain and self.gain.ci95 and self.gain.ci95[0] <= 0:
            return f"{line}, on fresh seeds. The gain is within the noise."
        return f"{line}, on fresh seeds."
