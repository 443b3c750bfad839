"""All that was stored in format 1 opens whole, and programs written against it still work."""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import optuna
import pytest
import torch
import typer
from safetensors.torch import load_file

from hpo.cli import app
from hpo.learners.siamese import auto_config, study_file
from hpo.learners.siamese.study_file import load_config, load_study
from hpo.tables import flatten
from oneshot.config import recipes
from tests.studies import eventually, plain, stored

TESTS = Path(__file__).parent


def assert_holds(new, old, where="", tolerance=0.0):
    """`new` has all that `old` has. It may have more keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where}.{key}"
            assert_holds(new[key], value, f"{where}.{key}", tolerance)
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{index}]", tolerance)
    else:
        assert new == (pytest.approx(old, abs=tolerance) if isinstance(old, float) else old), where


def optuna_view(name, url):
    study = optuna.load_study(study_name=name, storage=plain(url))
    trials = [
        [t.state.name, t.value, t.params, list(t.intermediate_values.items()), t.user_attrs]
        for t in study.trials
    ]
    return {"user_attrs": study.user_attrs, "trials": trials}


def place(database, name):
    return "--name", name, "--runs", database[0], "--storage", database[1]


def exported_rows(hpo, flags):
    hpo("export", *flags, "--csv", "trials.csv")
    with Path("trials.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def edited(monkeypatch):
    """A later release, in which the built-in studies, a recipe and the sizing have all changed."""
    texts = {
        name: text.replace("low = 1e-4", "low = 1e-3").replace("epochs = 48", "epochs = 40")
        for name, text in study_file.built_in_studies().items()
    }
    monkeypatch.setattr(study_file, "built_in_studies", lambda: texts)
    monkeypatch.setitem(recipes.RECIPES["fast"], "distortion.shift", 1.0)
    monkeypatch.setattr(auto_config, "EPOCHS", 100)


def test_every_study_shows_what_it_showed(hpo, database, expected):
    for name, old in expected[database[0]].items():
        flags = place(database, name)
        assert_holds(hpo("status", *flags, "--json").json, old["status"])
        assert_holds(tomllib.loads(hpo("export", *flags).out), old["config"])
        assert_holds(exported_rows(hpo, flags), old["csv"])
        hpo("report", *flags)
        assert f"Winner: trial {old['status']['best']['number']}" in Path("report.html").read_text()


def test_a_finished_study_keeps_its_winner_and_weights_whatever_has_changed_since(
    hpo, database, expected, edited, monkeypatch
):
    monkeypatch.setattr("hpo.schedulers.base.Scheduler.winner", lambda *_: None)
    for name in expected[database[0]].keys() - {"interrupted"}:
        old, flags = expected[database[0]][name], place(database, name)
        launched = hpo("launch", *old["launch"], *flags)
        assert f"Winner: trial {old['status']['best']['number']}" in launched.out
        with monkeypatch.context() as later:
            later.setattr("hpo.learners.siamese.learner.SiameseLearner.revision", 2)
            own = ("--images", "drawings") if name == "own" else ()
            hpo("export", *flags, *own, "--model", name)
        new, before = (
            load_file(f"{folder}/weights.safetensors")
            for folder in (name, f"exported/{database[0]}-{name}")
        )
        assert new.keys() == before.keys()
        assert all(torch.equal(new[key], before[key]) for key in before)


def test_an_interrupted_study_resumes_from_its_checkpoint_with_the_same_command(
    hpo, database, expected, edited
):
    old, flags = expected[database[0]]["interrupted"], place(database, "interrupted")
    hpo("launch", *old["launch"], *flags, "--workers", 1)
    status = hpo("status", *flags, "--json").json
    assert status["done"] and status["best"]["confirmed"]
    assert status["trials"]["complete"] + status["trials"]["pruned"] == 4
    assert "resumed at epoch" in next(Path(database[0]).rglob("trial-2.log")).read_text()
    assert_holds(exported_rows(hpo, flags)[:2], old["csv"][:2])

    before, after = old["optuna"][0], optuna_view("interrupted", database[1])
    assert after["user_attrs"]["winner"].keys() >= before["user_attrs"]["winner"].keys()
    assert_holds(after["trials"][:2], before["trials"][:2])
    assert after["trials"][-1][4].keys() >= before["trials"][1][4].keys()
    hpo("launch", *old["launch"], *flags, "--set", "conv1.size=5", status=2)


def test_a_copy_of_an_old_study_is_whole(hpo, files, expected):
    hpo("copy", "sqlite:///copy.db", "--name", "finished", "--runs", "sqlite")
    old = expected["sqlite"]["finished"]
    assert_holds(hpo("status", "--storage", "sqlite:///copy.db", "--json").json, old["status"])
    views = [optuna_view(name, "sqlite:///copy.db") for name in ("finished", "finished.finalists")]
    assert_holds(views, old["optuna"])


@pytest.mark.parametrize("source", ["demo", "saved-demo.toml"])
def test_an_interrupted_training_goes_on(hpo, files, expected, source):
    command, _, *flags = expected["training"]
    assert "Resuming at epoch" in hpo(command, source, *flags).err


def test_models_give_the_same_scores(hpo, files, expected):
    for command, old in expected["commands"].items():
        # Another CPU rounds differently, which may turn one of a test's few thousand near-ties.
        tolerance = 2e-3 if command.startswith("evaluate") else 1e-4
        new = hpo(*command.split(), "--json").json
        for test in old if command.startswith("evaluate") else ():
            # Its intervals were too narrow, and had no width at all where nothing was missed.
            (low, high), (before_low, before_high) = new[test]["ci95"], old[test]["ci95"]
            assert low < new[test]["accuracy"] <= high and high - low > before_high - before_low
            new[test]["ci95"] = old[test]["ci95"]
        assert_holds(new, old, command, tolerance)


def test_configs_and_study_files_mean_what_they_meant(files, expected, edited):
    for name, old in expected["configs"].items():
        assert_holds(load_config(name).flat(), old, name)
    for name, old in expected["study_files"].items():
        new = load_study(name).flat()
        trial_epochs = min(old["search.epochs"], old["training.epochs"])
        # A new study from a file that names no sampler or pruner gets today's default ones.
        named = flatten(tomllib.loads(Path(name).read_text(encoding="utf-8")))
        default = {"search.sampler": "fitted", "search.pruner": "pause"}
        default = {key: value for key, value in default.items() if key not in named}
        assert_holds(new, flatten(old) | default | {"search.epochs": trial_epochs}, name)


def test_every_command_keeps_its_flags(expected):
    commands = typer.main.get_command(app).commands
    for name, flags in expected["flags"].items():
        now = {p.opts[0]: p for p in commands[name].params}
        for old in flags:
            new = now.pop(old["names"][0])
            assert set(new.opts) >= set(old["names"]) and new.required <= old["required"]
            assert (new.envvar, new.multiple) == (old["variable"], old["many"])
        assert not [key for key, added in now.items() if added.required]


def test_the_other_json_documents_keep_their_keys(hpo, files, expected, data):
    assert_holds(hpo("status", "--all", "--json", "--runs", "sqlite").json, expected["all"])
    tables = hpo("reproduce", "--budget", 0, "--json", "--data", data).json
    assert_holds(tables, expected["reproduce"], tolerance=1e-6)


def test_a_program_that_uses_every_public_name_gets_the_same_results(files, expected):
    shutil.copy(TESTS / "format1" / "program.py", files)
    found = json.loads(subprocess.check_output([sys.executable, "program.py"]))
    old = expected["program"]
    for name, fields in old["fields"].items():  # more may follow them
        found["fields"][name] = found["fields"][name][: len(fields)]
    assert_holds(found, old, tolerance=1e-4)


def test_the_release_and_this_version_never_work_on_one_study(hpo, files, expected, release):
    def theirs(*arguments):
        command = [sys.executable, "-m", "hpo", *map(str, arguments), *flags]
        return subprocess.Popen(command, env=release, stderr=subprocess.PIPE, text=True)

    flags = "--name", "interrupted", "--runs", "sqlite"
    launch = *expected["sqlite"]["interrupted"]["launch"], "--workers", 1
    running = theirs("launch", *launch, "--trials", 50)
    try:
        eventually(stored("sqlite:///sqlite/studies.db", "interrupted").workers)
        assert "workers of an earlier release" in hpo("worker", *flags, status=2).err
        hpo("stop", *flags)
        assert running.wait(60) == 0
    finally:
        running.kill()
    hpo("launch", *launch, *flags)
    for command in ("worker", "status"):
        (line,) = (refused := theirs(command)).communicate()[1].splitlines()
        assert refused.returncode == 2 and "has format 2" in line and "upgrade to hpo" in line
