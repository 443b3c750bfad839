"""One contract, on SQLite and on PostgreSQL."""

import time

import optuna
import pytest
from optuna_dashboard import get_note

from benchmarks.service.audit import stored_trials, violations
from hpo.storage.catalogue import copy_study, delete_study, open_study, study_names
from hpo.storage.database import Database
from oneshot.errors import InputError
from tests.studies import badge, claim, finish, new_study, parse_address, stored, train


def plain(storage):
    """The URL as Optuna itself takes it."""
    return storage.replace("postgresql:", "postgresql+psycopg:")


def test_optuna_reads_our_study_and_its_note_names_the_winner(storage):
    ledger = finish(new_study(storage, 12))
    study = optuna.load_study(study_name="trivial", storage=plain(storage))
    assert not list(violations(ledger, 12))
    assert study.metric_names == ["validation error"]
    assert study.trials[0].params == ledger.study.default_params
    assert list(study.trials[0].intermediate_values) == [1, 2, 4, 8, 12, 16]
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert study.user_attrs["winner"]["number"] == ledger.agenda().winner.number
    assert get_note(study).splitlines()[0] == ledger.agenda().winner.sentence()


def test_a_worker_that_wakes_after_being_given_up_changes_nothing(storage):
    ledger = new_study(storage)
    lost = train(ledger, claim(ledger, "sleeper"), until=2)
    time.sleep(0.2)
    ledger.beat(badge("other"), grace=0.1)
    retry = claim(ledger, "other")
    assert (retry.params, retry.seed, retry.curve) == (lost.params, lost.seed, lost.curve)
    before = stored_trials(ledger)
    assert train(ledger, lost) is None
    assert ledger.crashed(lost, "late") is None
    ledger.hand_back("sleeper")
    assert stored_trials(ledger) == before
    assert [trial.state.name for trial in before] == ["FAIL", "RUNNING"]


def test_a_change_that_is_sent_twice_happens_once(storage):
    ledger = new_study(storage)
    trial = claim(ledger)
    assert claim(ledger) == trial
    assert train(ledger, trial) == train(ledger, trial)
    assert len(stored_trials(ledger)) == 1


def test_a_trial_that_is_handed_back_keeps_its_row(storage):
    ledger = new_study(storage)
    trial = train(ledger, claim(ledger, "a"), until=4)
    ledger.hand_back("a")
    assert claim(ledger, "b") == trial.but(worker="b")


def test_other_settings_are_refused_by_name_and_a_larger_target_extends(storage):
    finish(new_study(storage, 3))
    with pytest.raises(InputError, match=r"space\.fc\.width\.high is 128 there, 256 here"):
        new_study(storage, settings={"space.fc.width.high": 256})
    with pytest.raises(InputError, match=r"validation\.tasks is 0 there, 9 here"):
        new_study(storage, settings={"validation.tasks": 9})
    assert not list(violations(finish(new_study(storage, 2)), 3))
    assert not list(violations(finish(new_study(storage, 5)), 5))


def test_a_plain_optuna_study_is_left_alone(storage):
    theirs = optuna.create_study(storage=plain(storage), study_name="theirs")
    theirs.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    theirs.ask()
    before, ledger = theirs.trials, finish(new_study(storage, 2, name="'; DROP TABLE trials; --"))
    with pytest.raises(InputError, match="left as it is"):
        new_study(storage, name="theirs")
    assert study_names(ledger.database) == [open_study(ledger.database, None).name] == [ledger.name]
    delete_study(ledger.database, ledger.name, ledger.definition.uid)
    assert optuna.get_all_study_names(plain(storage)) == ["theirs"]
    assert optuna.load_study(study_name="theirs", storage=plain(storage)).trials == before


def test_a_copy_is_whole_and_resumes_there(storage, tmp_path):
    source = finish(new_study(f"sqlite:///{tmp_path}/laptop.db", 4))
    source = new_study(f"sqlite:///{tmp_path}/laptop.db", 8)
    train(source, claim(source), until=1)
    copy_study(source, Database(parse_address(storage)))
    copy = stored(storage)
    assert copy.agenda().finished == source.agenda().finished
    assert copy.agenda().reruns == source.agenda().reruns
    assert not list(violations(finish(copy), 8))
    with pytest.raises(InputError, match="already has a study"):
        copy_study(source, copy.database)
