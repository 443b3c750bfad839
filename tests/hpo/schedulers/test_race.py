import random
from collections import Counter
from dataclasses import replace

import pytest
from scipy import stats

from benchmarks.service.fake_learner import fake_spec
from hpo.schedulers.choice import scheduler_for
from hpo.study.explanation import why
from hpo.study.state import StudyState
from hpo.study.trial import Trial
from hpo.study.trials import Trials


def race(result, rivals=2, reruns=2, **search):
    """`result(config, seed)` is a value to maximise, or why the run failed."""
    scheduler = scheduler_for(fake_spec(finalists=rivals, reruns=reruns, **search))
    ended = {"state": "COMPLETE", "stop": "budget", "params": {}, "seed": 0}
    trials = [Trial(number=n, config_id=n, value=n, **ended) for n in range(rivals + 1)]
    state = StudyState(Trials(trials), Trials(), len(trials))
    while run := scheduler.next_job(state, None):
        assert not scheduler.is_done(state) and not scheduler.winner(state).confirmed
        got = result(run.config_id, run.rerun)
        facts = {"state": "FAILED", "stop": got} if isinstance(got, str) else {"value": got}
        state = state.with_trial(replace(run, number=len(state.reruns), **ended | facts))
    assert scheduler.is_done(state)
    return scheduler.spec, replace(state, winner=scheduler.winner(state))


def runs(state):
    return Counter(run.config_id for run in state.reruns)


def test_reruns_go_to_the_finalists_that_are_hard_to_tell_apart():
    def result(config, seed):
        return [0, 10, 10, 0, 0][config] + (-1) ** (config + seed) * 0.1

    state = race(result, rivals=4, reruns=4)[1]
    assert runs(state) == {0: 2, 1: 8, 2: 8, 3: 1, 4: 1}


def test_the_race_ends_early_when_one_is_clearly_ahead():
    state = race(lambda config, seed: [0, 9, 3][config] + 0.01 * seed, reruns=10)[1]
    assert (state.winner.number, state.winner.confirmed, runs(state)) == (
        1,
        True,
        {0: 2, 1: 2, 2: 1},
    )


def test_the_gains_interval_is_the_paired_one():
    values = {0: [1.0, 5.0, 9.0], 1: [1.4, 5.1, 9.7]}
    winner = race(lambda config, seed: values[config][seed], rivals=1, reruns=3)[1].winner
    assert winner.gain.ci95 == pytest.approx(
        stats.ttest_rel(values[1], values[0]).confidence_interval()
    )


def test_the_best_of_several_equal_configs_seldom_seems_a_real_gain():
    generator = random.Random(0)
    winners = [race(lambda *_: generator.gauss(), rivals=4)[1].winner for _ in range(150)]
    assert sum(bool(each.gain and each.gain.ci95[0] > 0) for each in winners) <= 8
    assert sum(each.value.ci95[0] <= 0 <= each.value.ci95[1] for each in winners) >= 138


def test_a_run_that_a_machine_spoilt_is_repeated_and_is_no_score():
    values = {0: [-15.0, "too large", -15.1], 1: [-20.0, -20.2]}
    winner = race(lambda config, seed: values[config][seed], rivals=1)[1].winner
    assert (winner.number, winner.value.mean) == (0, pytest.approx(-15.05))


def test_a_finalist_that_diverges_cannot_win_and_the_explanation_says_who_did():
    values = {0: [1.0, 1.2], 1: [2.0, 2.2], 2: [9.0, "diverged"]}
    spec, state = race(lambda config, seed: values[config][seed])
    assert state.winner.number == 1
    assert "trial 1 had 2.1 in 2 runs; trial 2 had 9 in 1 run and failed in 1 run; trial 0" in why(
        spec, state
    )
    assert "Trial 2 had the best single run" in why(spec, state)


def test_a_study_whose_finalists_all_fail_ends_unconfirmed():
    assert not race(lambda *_: "given up")[1].winner.confirmed


@pytest.mark.parametrize(
    ("rival", "words"),
    [
        ([0.5, 0.7], "found nothing better"),
        ([0.95, 1.3], "found nothing better"),
        ([1.2, 1.5], "gain is within the noise"),
    ],
)
def test_it_says_when_the_search_bought_nothing(rival, words):
    spec, state = race(lambda config, seed: [[1.0, 1.2], rival][config][seed], rivals=1)
    assert words in state.winner.sentence(spec)


def test_the_baseline_stands_against_a_lead_within_the_noise_and_the_explanation_says_so():
    spec, state = race(lambda config, seed: [[1.0, 1.2], [1.3, 1.0]][config][seed], rivals=1)
    assert (state.winner.number, state.winner.gain) == (0, None)
    assert "does not unseat the baseline" in why(spec, state)


@pytest.mark.parametrize(("least", "winner"), [(0, 1), (0.25, 1), (0.35, 0)])
def test_a_lead_must_also_exceed_min_delta(least, winner):
    """The lead is 0.4, and its standard error 0.1."""
    values = [[1.0, 1.2], [1.3, 1.7]]
    spec, state = race(lambda config, seed: values[config][seed], rivals=1, min_delta=least)
    assert state.winner.number == winner
    assert ("within the noise plus 0.35 does not unseat" in why(spec, state)) == (winner == 0)


def test_fresh_seeds_overturn_a_lucky_trial_and_an_extended_study_is_unconfirmed_again():
    spec, state = race(lambda config, seed: [0, 5, 3][config] + 0.01 * seed)
    assert (state.winner.number, state.winner.baseline.mean) == (1, pytest.approx(0.005))
    for changed in (replace(state, reruns=state.reruns[:-1]), replace(state, target=4)):
        winner = scheduler_for(spec).winner(changed)
        assert winner.number == 2 and "Unconfirmed" in winner.sentence(spec)
