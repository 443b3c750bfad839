"""What a new study keeps of an earlier one, which may be plain Optuna's."""

import bisect
import math
from collections.abc import Callable, Collection, Sequence
from statistics import NormalDist
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from hpo.errors import InputError
from hpo.study.space import Params
from hpo.study.spec import Earlier

MOST_STUDIES, MOST_BEST, MOST_OTHERS = 30, 70, 80


def normal_scores(keys: Sequence[Any]) -> list[float]:
    """Of the keys' ranks, which ties share."""
    order, inverse = sorted(keys), NormalDist().inv_cdf
    middles = (bisect.bisect_left(order, key) + bisect.bisect_right(order, key) for key in keys)
    return [inverse(middle / 2 / len(keys)) for middle in middles]


def earlier_study(
    name: str,
    rows: Sequence[FrozenTrial],
    direction: str,
    whole: Callable[[Params], Params] = dict,
) -> Earlier:
    """Its best trials and a spread of the rest, by its first objective. One that was stopped comes
    after those that went further, so no two steps' values are compared."""
    sign, ranked = -1 if direction == "maximize" else 1, []
    for row in (each for each in rows if each.params and each.state != TrialState.FAIL):
        step = math.inf if row.state == TrialState.COMPLETE else row.last_step
        if step is not None:
            value = (row.values or [row.intermediate_values.get(row.last_step or 0, math.nan)])[0]
            ranked.append(((-step, math.inf if math.isnan(value) else sign * value), row))
    if not ranked:
        raise InputError(f"The earlier study {name!r} has no trial with a value: leave it out.")
    ranked.sort(key=lambda each: each[0])
    scores = normal_scores([key for key, _ in ranked])
    stride = math.ceil((len(ranked) - MOST_BEST) / MOST_OTHERS)
    kept = [n for n in range(len(ranked)) if n < MOST_BEST or n % stride == 0]
    return Earlier(
        name=name,
        params=[whole(ranked[index][1].params) for index in kept],
        scores=[round(scores[index], 3) for index in kept],
    )


def check_keys(studies: Sequence[Earlier], keys: Collection[str]) -> None:
    """Refuse a study with no key in common."""
    for study in (each for each in studies if not each.shares_a_key(keys)):
        raise InputError(
            f"The earlier study {study.name!r} has no key in common with this one: it has "
            f"{', '.join(list(study.params[0])[:5])}, and this has {', '.join(list(keys)[:5])}. "
            "Leave it out."
        )
