"""Meeting Optuna: dimensions as its distributions and back, and studies for its algorithms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from optuna import Study, create_study, distributions, logging
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from hpo.study.space import Choice, Dimension, Range, Value, index_of


def study_in_memory() -> Study:
    """An empty study for Optuna's algorithms, made without the line that `create_study` logs."""
    with quiet_optuna():
        return create_study()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna from announcing our own studies. Its user's level comes back afterwards."""
    before = logging.get_verbosity()
    logging.set_verbosity(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.set_verbosity(before)


def distribution_of(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(cast(list[Any], dimension.choices))
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), step=int(dimension.step))
    if dimension.stepped:
        return FloatDistribution(dimension.low, dimension.high, step=dimension.step)
    log = dimension.spacing == "log" and dimension.low > 0
    return FloatDistribution(dimension.low, dimension.high, log=log)


def internal_value(distribution: BaseDistribution, value: Value) -> float:
    """The number that Optuna stores. Its own lookup takes a choice of 1.0 for one of 1."""
    if isinstance(distribution, distributions.CategoricalDistribution):
        return index_of(distribution.choices, value) or 0
    return distribution.to_internal_repr(value)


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
