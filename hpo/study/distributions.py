"""Dimensions as Optuna's distributions, and back."""

from optuna import distributions
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from hpo.study.space import Choice, Dimension, Range


def distribution_of(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.choices)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), step=int(dimension.step))
    if dimension.stepped:
        return FloatDistribution(dimension.low, dimension.high, step=dimension.step)
    log = dimension.spacing == "log" and dimension.low > 0
    return FloatDistribution(dimension.low, dimension.high, log=log)


def dimension_of(distribution: BaseDistribution) -> Dimension:
    if isinstance(distribution, distributions.CategoricalDistribution):
        return Choice(choices=list(distribution.choices))
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    kind = int if isinstance(distribution, IntDistribution) else float
    return Range(
        low=kind(distribution.low),
        high=kind(distribution.high),
        step=kind(distribution.step) if distribution.step else 1,
        spacing="log" if distribution.log else "linear",
    )
