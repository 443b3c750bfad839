from hypothesis import given
from hypothesis import strategies as st

from hpo.study.trial import Trial
from hpo.study.trials import Trials

CHANGES = st.tuples(
    st.integers(0, 6),
    st.sampled_from(["WAITING", "RUNNING", "PAUSED", "COMPLETE", "PRUNED", "FAILED", "LOST"]),
    st.integers(0, 3),
    st.integers(-1, 1),
)


@given(st.lists(CHANGES, max_size=25))
def test_totals_that_are_carried_along_are_those_of_a_scan(changes):
    trials, by_number = Trials(), {}
    for number, state, step, value in changes:
        fields = {"number": number, "config_id": number, "params": {}, "seed": 0}
        by_number[number] = Trial(state=state, step=step, value=value, **fields)
        before, copied = trials, list(trials)
        trials = trials.with_rows([by_number[number]])
        rows = [by_number[each] for each in sorted(by_number)]
        assert trials == rows and before == copied
        assert trials.open == [trial for trial in rows if trial.open]
        assert trials.begun == max(by_number) + 1
        assert trials.finished == sum(trial.finished for trial in rows)
        assert trials.spent == sum(trial.steps_taken for trial in rows if trial.state != "LOST")
        complete = [trial for trial in rows if trial.state == "COMPLETE"]
        ends = [end(complete, key=lambda t: t.value) for end in (min, max) if complete]
        assert trials.extremes == ends
