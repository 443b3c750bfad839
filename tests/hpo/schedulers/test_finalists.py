"""The finalists of a study that began in format 1."""

from dataclasses import replace

import pytest

from benchmarks.service.fake_learner import fake_spec
from hpo.learners.siamese.study_file import load_study
from hpo.schedulers.halving import HalvingScheduler
from hpo.study.state import StudyState
from hpo.study.trial import Trial

# Two finalists and the default, on two seeds.
SPEC = load_study("demo", {"search.pruner": "ladder"}).model_copy(update={"rules": 1})
SCHEDULER = HalvingScheduler(SPEC)
TRIALS = [
    Trial(number=n, config_id=n, params={}, seed=n, state="COMPLETE", stop="budget", value=error)
    for n, error in enumerate([0.30, 0.10, 0.20, 0.25])
]
OVERTURNED = {0: (0.29, 0.31), 1: (0.27, 0.29), 2: (0.19, 0.21)}


def after_reruns(values, scheduler=SCHEDULER, trials=TRIALS):
    state = StudyState(trials, [], 4)
    while rerun := scheduler.next_job(state, None):
        value = values[rerun.config_id][rerun.rerun]
        ended = replace(rerun, state="FAILED" if value is None else "COMPLETE", value=value)
        state = replace(state, reruns=[*state.reruns, ended])
    return state


def test_fresh_seeds_overturn_a_lucky_trial():
    state = after_reruns(OVERTURNED)
    winner = SCHEDULER.winner(state)
    assert (winner.number, winner.confirmed, SCHEDULER.is_done(state)) == (2, True, True)
    # A pooled sd of 0.01√2 over √2 seeds, with Student's t on 3 degrees of freedom.
    assert winner.value.ci95 == pytest.approx((0.2 - 0.03182, 0.2 + 0.03182), abs=1e-5)
    assert winner.baseline.mean == pytest.approx(0.3)
    assert len({rerun.seed for rerun in state.reruns} - {trial.seed for trial in TRIALS}) == 2


def test_a_maximised_value_of_any_size_gives_the_same_choice():
    scheduler = HalvingScheduler(fake_spec(pruner="ladder").model_copy(update={"rules": 1}))
    trials = [replace(trial, value=-1000 * trial.value) for trial in TRIALS]
    values = {key: [-1000 * value for value in pair] for key, pair in OVERTURNED.items()}
    winner = scheduler.winner(after_reruns(values, scheduler, trials))
    assert (winner.number, winner.gain.mean) == (2, pytest.approx(100))
    assert winner.value.ci95 == pytest.approx((-231.82, -168.18), abs=0.01)


def test_a_finalist_that_fails_on_a_fresh_seed_does_not_win():
    winner = SCHEDULER.winner(after_reruns(OVERTURNED | {2: (0.01, None)}))
    assert (winner.number, winner.value.mean) == (1, pytest.approx(0.28))


@pytest.mark.parametrize(
    ("second", "words"),
    [((0.34, 0.36), "found nothing better"), ((0.28, 0.30), "within the noise")],
)
def test_it_says_when_the_search_bought_nothing(second, words):
    state = after_reruns({0: (0.29, 0.31), 1: (0.4, 0.42), 2: second})
    assert words in SCHEDULER.winner(state).sentence(SPEC)


@pytest.mark.parametrize(("error", "chosen"), [(0.35, [0, 1, 4]), (0.45, [0, 1, 2])])
def test_a_pruned_trial_is_a_finalist_if_it_holds_the_last_rungs_record(error, chosen):
    climbed = [replace(trial, rungs=(0.5, 0.4)) for trial in TRIALS]
    pruned = {"state": "PRUNED", "stop": "pruned", "rungs": (0.5, error), "value": error}
    late = replace(TRIALS[0], config_id=4, **pruned)
    assert [trial.config_id for trial in SCHEDULER.finalists.among([*climbed, late])] == chosen


def test_an_interrupted_or_extended_study_has_an_unconfirmed_winner():
    reruns = after_reruns(OVERTURNED).reruns
    for state in (StudyState(TRIALS, reruns[:-1], 4), StudyState(TRIALS, reruns, 5)):
        winner = SCHEDULER.winner(state)
        assert (winner.number, SCHEDULER.is_done(state)) == (1, False)
        assert "Unconfirmed" in winner.sentence(SPEC)
