"""The value that a `suggest_` call gets."""

import random

from optuna.distributions import BaseDistribution

from hpo.errors import InputError
from hpo.learners.base import Job
from hpo.study.distributions import dimension_of, distribution_of
from hpo.study.space import Choice, Value
from hpo.study.spec import StudySpec


def suggestion(
    spec: StudySpec, job: Job, name: str, asked: BaseDistribution
) -> tuple[Value, BaseDistribution]:
    """The value and the distribution that it is from, which `hpo range` may have changed."""
    if name in job.ranges:
        span, used = job.ranges[name], job.params.get(name)
        if isinstance(used, int | float) and not span.holds(used):  # it began before the change
            ends = {"low": min(span.low, used), "high": max(span.high, used)}
            span = span.model_copy(update=ends)
        asked = distribution_of(span)
    return _value(spec, job, name, asked), asked


def _value(spec: StudySpec, job: Job, name: str, distribution: BaseDistribution) -> Value:
    """The sampler's proposal, if the call allows it. Else a draw that any attempt would repeat.

    The sampler has nothing for a name that no trial has used yet, and may miss a range that
    depends on earlier values. A value that the study file insists on must fit.
    """
    dimension, space = dimension_of(distribution), spec.space
    insisted = space.fixed | ((spec.baseline or {}) if job.config_id == 0 else {})
    if isinstance(dimension, Choice) and name in space.priors:
        insisted = {name: space.priors[name].value} | insisted
    if name in insisted and not dimension.holds(insisted[name]):
        raise InputError(
            f"The study file gives {name} the value {insisted[name]!r}, and the objective allows "
            f"{dimension}: change one of them."
        )
    proposed = job.params | space.fixed
    if name in proposed and dimension.holds(proposed[name]):
        return dimension.nearest(proposed[name])
    return dimension.value(random.Random(f"{job.seed} {name}").random())
