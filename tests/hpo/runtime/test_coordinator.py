"""One contract, on SQLite and on PostgreSQL."""

import time
from dataclasses import replace

import optuna
import pytest
from optuna_dashboard import get_note

from benchmarks.service.audit import stored_trials, violations
from benchmarks.service.fake_learner import fake_spec
from hpo.learners.siamese.study_file import load_study
from hpo.runtime.coordinator import Coordinator
from hpo.storage.database import Database
from hpo.storage.registry import copy_study, delete_study, open_study, study_names
from hpo.storage.url import parse_url
from oneshot.errors import InputError
from tests.studies import claim, finish, new_study, plain, stored, train, worker


def test_optuna_reads_our_study_and_its_note_names_the_winner(storage):
    study = finish(new_study(storage, 12))
    theirs = optuna.load_study(study_name="fake", storage=plain(storage))
    assert not list(violations(study, 12))
    assert (theirs.metric_names, theirs.direction.name) == (["log likelihood"], "MAXIMIZE")
    assert theirs.trials[0].params == study.spec.baseline
    assert list(theirs.trials[0].intermediate_values) == [1, 2, 4, 8, 12, 16]
    assert {trial.state.name for trial in theirs.trials} == {"COMPLETE", "PRUNED"}
    assert theirs.user_attrs["winner"]["number"] == study.state().winner.number
    assert get_note(theirs).splitlines()[0] == study.state().winner.sentence(study.spec)


def test_a_worker_that_wakes_after_being_given_up_changes_nothing(storage):
    study = new_study(storage)
    lost = train(study, claim(study, "sleeper"), until=2)
    time.sleep(0.2)
    Coordinator(study).beat(worker("other"), grace=0.1)
    retry = claim(study, "other")
    assert (retry.params, retry.seed, retry.checkpoint) == (lost.params, lost.seed, "config-0")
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


def test_a_trial_that_is_handed_back_keeps_its_row(storage):
    study = new_study(storage)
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
