import random

import pytest

from hpo.search.ladder import advance, ranked
from hpo.search.trial import Trial
from hpo.study_file import load_study
from oneshot.stopping import Result, diverged

STUDY = load_study("demo")  # rungs at 1 and 4, of 16 epochs


def trial(ordinal, **facts):
    return Trial(ordinal=ordinal, params={}, seed=0, **facts)


def at(epoch, error):
    return Result(epoch, error, error, epoch, 0)


RIVALS = [trial(n, rungs=(n / 10,), state="PRUNED", stop="pruned") for n in range(1, 8)]


@pytest.mark.parametrize(
    ("pruner", "error", "state"),
    [
        ("ladder", 0.15, "RUNNING"),
        ("ladder", 0.25, "PRUNED"),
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
    retry = trial(8, attempt=2, curve=((1, 0.05),), rungs=(0.05,))
    assert advance(STUDY, retry, at(1, 0.05), RIVALS) == retry
    climbed = [each.but(rungs=(0.01, 0.01)) for each in RIVALS]
    assert advance(STUDY, retry, at(4, 0.04), climbed).state == "PRUNED"


def test_a_retry_that_runs_out_of_patience_sooner_than_the_lost_attempt_ends():
    retry = trial(8, attempt=2, curve=((1, 0.05), (4, 0.04), (12, 0.03)), rungs=(0.05, 0.04))
    ended = advance(STUDY, retry, Result(8, 0.06, 0.04, 4, 0, "patience"), RIVALS)
    assert (ended.state, ended.error, ended.epochs) == ("COMPLETE", 0.04, 8)


def test_scores_at_different_rungs_are_never_equals():
    lucky = trial(1, state="PRUNED", stop="pruned", rungs=(0.1,), error=0.1)
    whole = trial(2, state="COMPLETE", stop="budget", rungs=(0.5, 0.4), error=0.3)
    broken = advance(STUDY, trial(3, error=0.01), diverged(None, 2, 0), [])
    assert (broken.state, broken.error) == ("PRUNED", 1.0)
    assert ranked(STUDY, [lucky, broken, whole]) == [whole, lucky]


def test_a_sampler_that_keeps_improving_does_not_fill_the_upper_rungs():
    generator, done = random.Random(0), []
    for ordinal in range(200):
        error = 0.5 - ordinal / 2000 + generator.gauss(0, 0.03)
        done.append(advance(STUDY, trial(ordinal), at(1, error), done))
    assert 45 <= sum(each.open for each in done) <= 56


def test_a_run_of_records_goes_no_more_than_two_over_the_quota():
    done = []
    for ordinal in range(40):
        done.append(advance(STUDY, trial(ordinal), at(1, 0.5 - ordinal / 100), done))
        assert len(done) / 4 <= sum(each.open for each in done) < len(done) / 4 + 2
