"""A study's winner, and the sentence that names it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hpo.study.metric import Metric
from hpo.study.space import Params
from hpo.study.spec import StudySpec

KNOWN = "the default config", "the priors' centre"
"""The first configs' names, in a study that has them."""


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
    baseline_id: int = 0
    """Which of the known configs is the baseline."""

    @property
    def baseline_name(self) -> str:
        return KNOWN[self.baseline_id]

    def is_baseline(self, spec: StudySpec) -> bool:
        return spec.baseline is not None and self.config_id == self.baseline_id

    def sentence(self, spec: StudySpec) -> str:
        """The one line by which every command, and the dashboard, names the winner."""
        task = f" The task is {spec.metric.task}." if spec.metric.task else ""
        first = f" It is the best on the first of {len(spec.metrics)} objectives." * bool(
            spec.others
        )
        return f"{self._verdict(spec)} {spec.metric.better.capitalize()}.{task}{first}"

    def _verdict(self, spec: StudySpec) -> str:
        metric = spec.metric
        is_baseline = self.is_baseline(spec)
        which = f"trial {self.number}" + (f" ({self.baseline_name})" if is_baseline else "")
        line = f"Winner: {which}, {metric.name} {self.value.show(metric)}"
        if self.baseline and not is_baseline:
            line += f"; {self.baseline_name} has {self.baseline.show(metric)}"
        if self.step is not None:
            return f"{line}, after {metric.step} {self.step}. No trial has run to its end."
        if not spec.search.finalists and is_baseline:
            return f"{line}. No other trial has done better."
        if not spec.search.finalists:
            return f"{line}. That is the best single run, which is partly luck."
        if not self.confirmed:
            return f"{line}. Unconfirmed: the finalists have not been re-run on fresh seeds."
        if is_baseline:
            return f"{line}, on fresh seeds. The search found nothing better."
        if self.gain and self.gain.ci95 and self.gain.ci95[0] <= 0:
            return f"{line}, on fresh seeds. The gain is within the noise."
        return f"{line}, on fresh seeds."
