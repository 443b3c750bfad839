"""One contract, on SQLite and on PostgreSQL."""

import time
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from optuna_dashboard import get_note, save_note

from benchmarks.service.audit import stored_trials, violations
from benchmarks.service.fake_learner import FakeLearner, fake_spec
from hpo.learners.base import Resources
from hpo.learners.siamese.study_file import load_study
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.launcher.opening import Request, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.storage.database import Database
from hpo.storage.registry import copy_study, delete_study, open_study, study_names
from hpo.storage.url import parse_url
from hpo.study.trial import Trial
from oneshot.errors import InputError
from tests.studies import claim, finish, new_study, plain, planner, stored, train, worker


def test_optuna_reads_our_study_and_its_winner(storage):
    study = finish(new_study(storage, 12))
    theirs = optuna.load_study(study_name="fake", storage=plain(storage))
    assert not list(violations(study, 12))
    assert (theirs.metric_names, theirs.direction.name) == (["log likelihood"], "MAXIMIZE")
    assert theirs.trials[0].params == study.spec.baseline
    assert list(theirs.trials[0].intermediate_values) == [1, 2, 4, 8, 12, 16]
    assert {trial.state.name for trial in theirs.trials} == {"COMPLETE", "PRUNED"}
    assert theirs.user_attrs["winner"]["number"] == study.state().winner.number
    assert not get_note(theirs)


def test_a_worker_that_wakes_after_being_given_up_changes_nothing(storage):
    study = new_study(storage, spec=fake_spec(rungs=[4]))
    lost = train(study, claim(study, "sleeper"), until=2)
    time.sleep(0.2)
    Coordinator(study).beat(worker("other"), grace=0.1)
    retry = claim(study, "other")
    assert (retry.params, retry.seed, retry.checkpoint) == (lost.params, lost.seed, lost.checkpoint)
    assert study.curves()[retry.number] == study.curves()[lost.number] != []
    before = stored_trials(study)
    assert train(study, lost) is None
    assert Coordinator(study).retry(lost, "late") is None
    Coordinator(study).release("sleeper")
    assert stored_trials(study) == before
    assert [trial.state.name for trial in before] == ["FAIL", "RUNNING"]


def test_a_change_that_is_sent_twice_happens_once(storage):
    study = new_study(storage)
    trial = claim(study)
    assert claim(study) == trial
    assert train(study, trial) == train(study, trial)
    assert len(stored_trials(study)) == 1


def test_a_paused_trial_shows_in_optuna_and_goes_on_in_its_own_row(storage):
    study, other = new_study(storage, 6), stored(storage)
    paused = train(study, claim(study))
    (shown,) = stored_trials(study)
    assert (paused.state, shown.state.name) == ("PAUSED", "RUNNING")
    assert shown.user_attrs["paused"].startswith("after step 1, at -")
    assert other.state().paused == [paused]
    finish(study)
    shown = stored_trials(study)[0]
    assert shown.state.name == "COMPLETE" and "paused" not in shown.user_attrs
    assert other.state().trials == study.state().trials
    assert all(
        each.duration.total_seconds() == 0
        for each in stored_trials(study)[1:]
        if each.state.name == "PRUNED"
    )


def test_two_workers_never_resume_one_trial(storage):
    study = new_study(storage, 1)
    train(study, claim(study))
    seen = study.state()
    job = planner(study).next_job(seen)
    claims = [
        Coordinator(study).claim(
            worker(name), lambda now: planner(study).revalidate(job, seen, now)
        )
        for name in "ab"
    ]
    assert claims[0].config_id == 0 and claims[1] is None


def test_a_trial_is_given_up_only_if_it_is_lost_thrice_at_one_step(storage):
    study = new_study(storage, spec=fake_spec(pruner="none"))
    for until in (1, 2, 4, 8, 8):
        train(study, claim(study), until)
        Coordinator(study).mark_dead("a", "it was pre-empted")
    assert not study.state().finished
    claim(study)
    Coordinator(study).mark_dead("a", "it was pre-empted")
    assert [trial.stop for trial in study.state().finished] == ["given up"]


def test_a_machine_that_sleeps_again_and_again_does_not_discard_its_trial(storage):
    study = new_study(storage, spec=fake_spec(pruner="none"))
    for sleeps in range(1, 11):
        claim(study, "laptop")
        Coordinator(study).beat(worker("awake"), grace=0)
        # One that takes its whole machine down every time must still end.
        assert [trial.stop for trial in study.state().finished] == ["given up"] * (sleeps == 10)
    assert study.state().trials[-1].attempt == 10


def test_a_trial_that_is_handed_back_keeps_its_row(storage):
    study = new_study(storage, spec=fake_spec(rungs=[8]))
    trial = train(study, claim(study, "a"), until=4)
    Coordinator(study).release("a")
    assert claim(study, "b") == replace(trial, worker="b")


def test_other_settings_are_refused_by_name_and_a_larger_target_extends(storage):
    finish(new_study(storage, 3))
    new_study(storage, name="demo", spec=load_study("demo"))
    with pytest.raises(InputError, match=r"space\.fc\.width\.high is 128 there, 256 here"):
        new_study(storage, name="demo", spec=load_study("demo", {"space.fc.width.high": 256}))
    with pytest.raises(InputError, match=r"validation\.tasks is 0 there, 9 here"):
        new_study(storage, name="demo", spec=load_study("demo", {"validation.tasks": 9}))
    with pytest.raises(InputError, match=r"search\.steps is 16 there, 8 here"):
        new_study(storage, spec=fake_spec(steps=8))
    assert not list(violations(finish(new_study(storage, 2)), 3))
    assert not list(violations(finish(new_study(storage, 5)), 5))


def test_a_plain_optuna_study_is_left_alone(storage):
    theirs = optuna.create_study(storage=plain(storage), study_name="theirs")
    theirs.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    theirs.ask()
    before, study = theirs.trials, finish(new_study(storage, 2, name="'; DROP TABLE trials; --"))
    with pytest.raises(InputError, match="left as it is"):
        new_study(storage, name="theirs")
    assert study_names(study.database) == [open_study(study.database, None).name] == [study.name]
    delete_study(study.database, study.name, study.definition.uid)
    assert optuna.get_all_study_names(plain(storage)) == ["theirs"]
    assert optuna.load_study(study_name="theirs", storage=plain(storage)).trials == before


def test_a_copy_is_whole_and_resumes_there(storage, tmp_path):
    source = finish(new_study(f"sqlite:///{tmp_path}/laptop.db", 4))
    source = new_study(f"sqlite:///{tmp_path}/laptop.db", 8)
    train(source, claim(source), until=1)
    copy_study(source, Database(parse_url(storage)))
    copy = stored(storage)
    assert copy.state().finished == source.state().finished
    assert copy.state().reruns == source.state().reruns
    assert not list(violations(finish(copy), 8))
    with pytest.raises(InputError, match="already has a study"):
        copy_study(source, copy.database)


def test_a_limit_stays_until_a_launch_gives_another(storage):
    def relaunch(**limits):
        pool = WorkerPool(FakeLearner(fake_spec()), [Resources()], Path())
        state = open_for_launch(Database(parse_url(storage)), "fake", pool, Request(limits)).state()
        return state.target, state.budget, state.trial_timeout

    assert relaunch(trials=300, budget=50) == relaunch() == (300, 50, None)
    assert relaunch(trial_timeout=5.0) == (300, 50, 5)


def test_a_late_delete_spares_a_new_study_of_the_same_name(storage):
    old = new_study(storage)
    delete_study(old.database, old.name, old.definition.uid)
    new_study(storage)
    delete_study(old.database, old.name, old.definition.uid)
    assert study_names(old.database) == [old.name]


def test_two_copies_of_a_study_never_share_a_checkpoint_between_different_configs(
    storage, tmp_path
):
    source = new_study(f"sqlite:///{tmp_path}/laptop.db")
    copy_study(source, Database(parse_url(storage)))
    names = {
        Coordinator(study)
        .claim(worker("a"), lambda _, x=x: Trial(config_id=0, params={"x0": x}, seed=0))
        .checkpoint
        for study, x in ((source, 0.1), (stored(storage), 0.2))
    }
    assert len(names) == 2


def test_a_trials_note_stays_with_it_in_a_copy(storage, tmp_path):
    finish(new_study(storage, 4, "earlier"))
    source = finish(new_study(url := f"sqlite:///{tmp_path}/source.db", 3))
    theirs = optuna.load_study(study_name="fake", storage=url)
    save_note(optuna.Trial(theirs, theirs.trials[1]._trial_id), "Mine")
    copy_study(source, Database(parse_url(storage)))
    copy = optuna.load_study(study_name="fake", storage=plain(storage))
    assert [get_note(optuna.Trial(copy, t._trial_id)) for t in copy.trials] == ["", "Mine", ""]
