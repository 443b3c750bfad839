"""`hpo enqueue`, Optuna's `enqueue_trial` and `hpo range`."""

import html
import re
import shlex

import optuna
import pytest

import hpo as api
from benchmarks.service.audit import violations
from hpo.learners.siamese.study_file import load_study
from tests.studies import LOCAL, claim, finish, new_study, plain, stored, train


def test_a_queued_config_is_next_runs_to_its_end_and_extends_a_study_that_was_done(hpo, storage):
    study = finish(new_study(storage, 4))
    winner = study.state().winner
    queued = hpo("enqueue", "x0=0.05", "kind=c", "--storage", storage)
    assert "Queued as trial 4" in queued.out
    status = hpo("status", "--json", "--storage", storage).json
    assert (status["trials"]["waiting"], status["done"]) == (1, False)
    trial = train(study, claim(study))
    assert (trial.number, trial.state) == (4, "COMPLETE")
    assert trial.params == winner.params | {"x0": 0.05, "kind": "c"}
    assert not list(violations(finish(study), 5))


def test_optunas_own_queue_is_served_and_a_config_that_does_not_fit_is_named(hpo, storage):
    study = new_study(storage, 5)
    theirs = optuna.load_study(study_name="fake", storage=plain(storage))
    theirs.enqueue_trial({"x0": 7.0})
    theirs.enqueue_trial({"x0": 0.25, "width": 48}, user_attrs={"why": "a hunch"})
    assert train(study, claim(study)).params == study.spec.baseline
    assert claim(study) is None
    refused, tried, *others = optuna.load_study(
        study_name=finish(study).name, storage=plain(storage)
    ).trials
    assert (refused.state.name, tried.state.name, len(others)) == ("FAIL", "COMPLETE", 4)
    assert tried.params.items() >= {"x0": 0.25, "width": 48}.items()
    assert tried.user_attrs["why"] == "a hunch"
    assert "x0 is 7.0, outside" in hpo("status", "--storage", storage).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("enqueue fc.width", "is not KEY=VALUE"),
        ("enqueue fc.widht=64", "did you mean fc.width"),
        ("enqueue fc.width=4096", "widen it first"),
        ("enqueue fc.width=70", "use 64"),
        ("enqueue fc.l2=nan", "give a number"),
        ("enqueue image.size=32", "does not search image.size"),
        ("enqueue conv*.filters=48 conv*.size=5", "cap on cost"),
        ("range fc.width", "give --low"),
        ("range fc.width --high 16", "reversed"),
        ("range fc.width --high 200", "whole steps"),
        ("range fc.width --high 200.5", "whole number"),
        ("range *.momentum --high 2", "momentum is 2.0"),
        ("range fc.learning_rate --low 0", "reaches zero"),
        ("range fc.l2 --high inf", "finite"),
    ],
)
def test_a_mistake_gets_one_sentence_and_changes_nothing(hpo, tmp_path, arguments, cause):
    study = new_study(url := f"sqlite:///{tmp_path}/s.db", spec=load_study("demo"))
    (line,) = hpo(*arguments.split(), "--storage", url, status=2).err.splitlines()
    assert cause in line
    assert not study.state().queue and not study.inferred.ranges


def test_a_narrowed_range_holds_from_the_next_trial_and_either_file_resumes(hpo, storage):
    study = finish(new_study(storage, 8))
    before = study.state().trials
    changed = hpo("range", "x0", "--low", 0.7, "--high", 0.9, "--storage", storage)
    assert changed.out == "x0: 0.7 to 0.9 (it was 0 to 1)\n"
    trials = finish(new_study(storage, 16)).state().trials
    assert trials[:8] == before and all(0.7 <= each.params["x0"] <= 0.9 for each in trials[8:])

    new_study(storage, name="demo", spec=load_study("demo"))
    hpo("range", "fc.width", "--high", 256, "--name", "demo", "--storage", storage)
    for high in (128, 256):
        spec = load_study("demo", {"space.fc.width.high": high})
        assert (
            new_study(storage, name="demo", spec=spec).spec.space.dimensions["fc.width"].high == 256
        )


def test_the_reports_command_widens_a_range_and_the_search_goes_beyond_the_old_end(hpo, tmp_path):
    def objective(trial):
        rate = trial.suggest_float("learning rate", 1e-4, 1e-2, log=True)
        return abs(rate - 0.05) + (trial.suggest_float("y", 0, 1) - 0.5) ** 2 / 100

    assert api.optimize(objective, trials=30, workers=1, name="own").value >= 0.04
    hpo("report")
    (command,) = re.findall(r'class="command">hpo (.*?)<', (tmp_path / "report.html").read_text())
    hpo(*shlex.split(html.unescape(command)))
    hpo("enqueue", "learning rate=0.08")
    result = api.optimize(objective, trials=50, workers=1, name="own")
    assert result.value < 0.01 and result.study.trials[30].params["learning rate"] == 0.08
    assert len(stored(LOCAL, "own").state().finished) == 50
