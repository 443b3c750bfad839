from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.service.fake_learner import fake_spec
from hpo.learners.siamese.study_file import load_study
from hpo.schedulers.halving import HalvingScheduler
from hpo.study.ranking import ranked
from hpo.study.space import Stage
from hpo.study.state import StudyState
from hpo.study.trial import Report as at
from hpo.study.trial import Trial
from hpo.study.trials import Trials

STUDY = load_study("demo", {"search.pruner": "halving"})  # rungs at 1 and 4, of 16 epochs


def trial(config_id, **facts):
    return Trial(config_id=config_id, params={}, seed=0, **facts)


def advance(spec, trial, report, others):
    return HalvingScheduler(spec).on_report(
        StudyState(Trials(others), Trials(), 200), trial, report
    )


RIVALS = [trial(n, rungs=(n / 10,), state="PRUNED", stop="pruned") for n in range(1, 8)]


@pytest.mark.parametrize(
    ("pruner", "error", "state"),
    [
        ("halving", 0.15, "RUNNING"),
        ("halving", 0.25, "PRUNED"),
        ("median", 0.35, "RUNNING"),
        ("median", 0.45, "PRUNED"),
        ("none", 0.95, "RUNNING"),
    ],
)
def test_only_the_best_share_goes_on_from_a_rung(pruner, error, state):
    study = load_study("demo", {"search.pruner": pruner})
    assert advance(study, trial(8), at(1, error), RIVALS).state == state


def test_the_default_and_finalists_are_never_pruned():
    assert advance(STUDY, trial(0), at(1, 0.9), RIVALS).open
    assert advance(STUDY, trial(8, rerun=0), at(1, 0.9), RIVALS).open


def test_a_retry_is_still_pruned_and_does_not_report_twice():
    retry = trial(8, attempt=2, first_step=1, step=1, rungs=(0.05,))
    assert advance(STUDY, retry, at(1, 0.05), RIVALS) == retry
    climbed = [replace(each, rungs=(0.01, 0.01)) for each in RIVALS]
    assert advance(STUDY, retry, at(4, 0.04), climbed).state == "PRUNED"


def test_a_retry_that_runs_out_of_patience_sooner_than_the_lost_attempt_ends():
    retry = trial(8, attempt=2, first_step=1, step=12, rungs=(0.05, 0.04))
    ended = advance(STUDY, retry, at(8, 0.06, best=0.04, stop="patience"), RIVALS)
    assert (ended.state, ended.value, ended.step) == ("COMPLETE", 0.04, 8)


def test_scores_at_different_rungs_are_never_equals():
    lucky = trial(1, state="PRUNED", stop="pruned", rungs=(0.1,), value=0.1)
    whole = trial(2, state="COMPLETE", stop="budget", rungs=(0.5, 0.4), value=0.3)
    broken = advance(STUDY, trial(3, value=0.01), at(2, 1.0, stop="diverged"), [])
    assert (broken.value, broken.in_optuna(STUDY.metric)) == (None, ("PRUNED", 1.0))
    assert ranked(STUDY, [lucky, broken, whole]) == [whole, lucky]


def test_a_trial_that_ran_out_of_patience_ranks_behind_any_that_is_better_already():
    dead, tired = (
        trial(n, state="COMPLETE", stop="patience", rungs=(0.95,), value=value)
        for n, value in ((1, 0.95), (2, 0.2))
    )
    learning = trial(3, state="PRUNED", stop="pruned", rungs=(0.36,), value=0.36)
    assert ranked(STUDY, [dead, learning, tired]) == [tired, learning, dead]


def test_in_stages_so_does_one_that_needed_no_training():
    space = STUDY.space.model_copy(update={"stages": [Stage()]})
    frozen = trial(1, state="COMPLETE", stop="budget", value=0.3)
    better, worse = (
        trial(n, state="PRUNED", stop="pruned", rungs=(value,), value=value)
        for n, value in ((2, 0.2), (3, 0.4))
    )
    trials = [frozen, better, worse]
    assert ranked(STUDY.model_copy(update={"space": space}), trials) == [better, frozen, worse]
    assert ranked(STUDY, trials) == trials


@given(st.lists(st.integers(1, 999), min_size=8, max_size=30), st.sampled_from([1e-6, 1, 1e9]))
def test_decisions_do_not_depend_on_the_direction_or_scale_of_the_value(errors, scale):
    def order(spec, turned):
        done = []
        for number, error in enumerate(errors):
            current = trial(number)
            for step, stop in ((1, None), (4, None), (16, "budget")):
                if current.open:
                    report = at(step, turned(error / step), stop=stop)
                    current = advance(spec, current, report, done)
            done.append(current)
        return [(each.config_id, each.step) for each in ranked(spec, done)]

    assert order(STUDY, lambda x: x / 1024) == order(
        fake_spec(pruner="halving"), lambda x: -scale * x
    )
