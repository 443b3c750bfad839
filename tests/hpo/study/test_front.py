import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpo.errors import InputError
from hpo.study.front import Condition, undominated

VALUES = st.sampled_from([-np.inf, -1.0, 0.0, 1.0, 2.0, np.inf])


@given(st.integers(1, 4).flatmap(lambda n: st.lists(st.tuples(*[VALUES] * n), min_size=1)))
def test_the_front_is_optunas_with_ties_and_infinities(rows):
    study = optuna.create_study(directions=["minimize"] * len(rows[0]))
    study.add_trials(optuna.trial.create_trial(values=row) for row in rows)
    assert sorted(undominated(np.array(rows))) == [trial.number for trial in study.best_trials]


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("macs<=5e6", [("macs", "<=", 5e6)]),
        (
            " error < 9.5% and size and weight >= 1_000 ",
            [("error", "<", 0.095), ("size and weight", ">=", 1000)],
        ),
    ],
)
def test_a_condition_is_a_name_a_comparison_and_a_number(text, parsed):
    assert Condition.parse(text) == [Condition(*each) for each in parsed]


@pytest.mark.parametrize("text", ["", "macs", "macs <= 5M", "1 < macs < 2", "macs < 1 or 1"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="cannot be read"):
        Condition.parse(text)
