"""All that each release stored opens whole, and programs written against it still work."""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
import typer
from safetensors.torch import load_file

import oneshot
from hpo.cli import app
from hpo.files.toml import flatten
from hpo.learners.base import Job
from hpo.learners.siamese import auto_config, study_file
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_config, load_study
from hpo.samplers.gp.observations import curve_of
from oneshot.config import recipes
from tests.studies import eventually, plain, stored

TESTS = Path(__file__).parent
FORMAT1, FORMAT2 = (pytest.mark.parametrize("version", [each]) for each in (1, 2))
IMAGES = {"own": "drawings", "encoders": "photos"}
STUDIES = [(1, "sqlite", name) for name in ("finished", "interrupted", "own")]
STUDIES += [(2, "sqlite", name) for name in ("finished", "drawings", "encoders", "command")]
STUDIES += [
    (2, "postgresql", "paused"),
    (2, "sqlite", "objective"),
    (1, "postgresql", "interrupted"),
]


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
    elif where.endswith(".why"):  # whose last clause named the dashboard
        assert new.partition(", so ")[0] == old.partition(", so ")[0], where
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
    assert f": trial {old['status']['best']['number']}" in Path("report.html").read_text()


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_finished_study_keeps_its_winner_and_weights_whatever_has_changed_since(
    hpo, database, expected, edited, monkeypatch
):
    monkeypatch.setattr("hpo.schedulers.base.Scheduler.winner", lambda *_: None)
    for name in expected[database[0]]:
        if not Path(f"exported/{database[0]}-{name}").exists():
            continue
        old, flags = expected[database[0]][name], place(database, name)
        launched = hpo("launch", *old["launch"], *flags)
        assert f"Winner: trial {old['status']['best']['number']}" in launched.out
        with monkeypatch.context() as later:
            later.setattr("hpo.learners.siamese.learner.SiameseLearner.revision", 2)
            own = ("--images", IMAGES[name]) if name in IMAGES else ()
            hpo("export", *flags, *own, "--model", name)
        new, before = (
            load_file(f"{folder}/weights.safetensors")
            for folder in (name, f"exported/{database[0]}-{name}")
        )
        assert new.keys() == before.keys()
        fitted = {key for key in before if key.startswith("projection.")}  # from new features
        assert all(torch.equal(new[key], before[key]) for key in before.keys() - fitted)
        if fitted:
            pictures = sorted(Path("photos").glob("*/0.png"))
            models = map(oneshot.load, (name, f"exported/{database[0]}-{name}"))
            assert np.allclose(*(model.embed(pictures) for model in models), atol=1e-3)


@pytest.mark.parametrize(("version", "database", "name"), STUDIES, indirect=["database"])
def test_every_study_goes_on_for_five_more_trials_with_the_same_command(
    hpo, database, expected, name, edited
):
    old, flags = expected[database[0]][name], place(database, name)
    before = stored(database[1], name).state()
    total = before.begun + 5
    hpo("launch", *old["launch"], *flags, "--workers", 1, "--trials", total)
    status = hpo("status", *flags, "--json").json
    assert status["done"] and status["trials"]["finished"] == total
    after = stored(database[1], name).state()
    assert all(trial in after.rows for trial in before.rows if trial.finished)
    assert not [
        trial
        for trial in after.rows
        if trial.failed and trial not in before.rows and trial.stop != "diverged"
    ]
    if any(trial.open and trial.step for trial in before.trials):
        logs = "".join(file.read_text() for file in Path(database[0]).rglob("trial-*.log"))
        assert "resumed at" in logs and "starts again" not in logs

    view = optuna_view(name, database[1])
    assert view["user_attrs"]["winner"].keys() >= old["optuna"][0]["user_attrs"]["winner"].keys()
    for new, then in zip(view["trials"], old["optuna"][0]["trials"], strict=False):
        if then[0] not in ("WAITING", "RUNNING"):
            assert_holds(new, then)
    hpo("launch", *old["launch"], *flags, "--set", "search.keep=0.9", status=2)


def test_the_model_learns_from_the_rungs_of_trials_that_format_1_ran_or_ruled(files):
    study = stored("sqlite:///sqlite/studies.db", "finished")
    pruned = [trial for trial in study.state().trials if trial.state == "PRUNED"]
    for trial in pruned:
        assert curve_of(trial, study.spec, 0, len(study.spec.rungs)).losses == trial.rungs
    assert pruned and (study.spec.search.sampler, study.spec.search.pruner) == ("fitted", "halving")


def test_a_study_that_format_1_began_still_ends_its_trials_on_one_pose(files):
    study = stored("sqlite:///sqlite/studies.db", "finished")
    job = Job(study.spec.baseline, 0, files / "none")
    every = list(SiameseLearner(study.spec).start(job).reports(lambda: False))
    assert every[-1].best == min(each.value for each in every)


def test_a_copy_of_an_old_study_is_whole(hpo, files, expected):
    hpo("copy", "sqlite:///copy.db", "--name", "finished", "--runs", "sqlite")
    old = expected["sqlite"]["finished"]
    assert_holds(hpo("status", "--storage", "sqlite:///copy.db", "--json").json, old["status"])
    views = [optuna_view(name, "sqlite:///copy.db") for name in ("finished", "finished.finalists")]
    assert_holds(views, old["optuna"])


@FORMAT1
@pytest.mark.parametrize("source", ["demo", "saved-demo.toml"])
def test_an_interrupted_training_goes_on(hpo, files, expected, source):
    command, _, *flags = expected["training"]
    assert "Resuming at epoch" in hpo(command, source, *flags).err


def test_models_and_galleries_give_the_same_answers(hpo, files, expected, version, monkeypatch):
    monkeypatch.setattr("oneshot.metrics.teaching.LEAST_KNOWN", 10**6)  # so they answer as trained
    for command, old in expected["commands"].items():
        # Another CPU rounds differently, which may turn one of a test's few thousand near-ties.
        tolerance = 2e-3 if command.startswith("evaluate") else 1e-4
        if command.startswith(("classify pretrained", "compare pretrained")):
            old = undecided(old)
        new = hpo(*command.split(), "--json").json
        for test in old if command.startswith("evaluate") and version == 1 else ():
            # Its intervals were too narrow, and had no width at all where nothing was missed.
            (low, high), (before_low, before_high) = new[test]["ci95"], old[test]["ci95"]
            assert low < new[test]["accuracy"] <= high and high - low > before_high - before_low
            new[test]["ci95"] = old[test]["ci95"]
        for test in old if command.startswith("evaluate") else ():
            old[test].pop("task", None)  # which is prose
        assert_holds(new, old, command, tolerance)


def undecided(old):
    """`pretrained` was calibrated on groceries, and now gives no probability of its own."""
    if isinstance(old, dict):
        return {k: None if k in ("probability", "same") else undecided(v) for k, v in old.items()}
    return list(map(undecided, old)) if isinstance(old, list) else old


@FORMAT2
def test_a_gallery_is_whole_after_it_moves_to_format_2(hpo, files):
    def labels():
        found = hpo(
            "classify", "pretrained", "--support", "pretrained.gallery", "photos/class01", "--json"
        )
        return [(each["label"], each["nearest"]) for each in found.json]

    before, kept = labels(), oneshot.GalleryFile("pretrained.gallery")
    stored, examples = kept.enrolled(None).rows, kept.examples()
    hpo(
        "gallery",
        "add",
        "pretrained.gallery",
        "photos/class09/0.png",
        "--label",
        "z",
        "--model",
        "pretrained",
    )
    now = kept.enrolled(None)
    assert kept.examples()[:-1] == examples and labels() == before and now.lesson
    assert (now.rows[:-1, :384] == stored[:, :384]).all() and now.rows[:, 384:].any(1).all()


def test_configs_and_study_files_mean_what_they_meant(files, expected, edited):
    for name, old in expected.get("configs", {}).items():
        assert_holds(load_config(name).flat(), old, name)
    for name, old in expected["study_files"].items():
        new = load_study(name).flat()
        changed = {"search.epochs": min(old["search.epochs"], old["training.epochs"])}
        # A file that names no sampler or pruner gets today's default ones.
        named = flatten(tomllib.loads(Path(name).read_text(encoding="utf-8")))
        for key, default in (("search.sampler", "fitted"), ("search.pruner", "pause")):
            changed[key] = {"gp": "fitted", "ladder": "halving"}.get(
                value := named.get(key, default), value
            )
        assert_holds(new, flatten(old) | changed, name)


def test_every_command_keeps_its_flags(expected):
    commands = dict(typer.main.get_command(app).commands)
    commands |= {f"gallery {name}": each for name, each in commands["gallery"].commands.items()}
    for name, flags in expected["flags"].items():
        now = {p.opts[0]: p for p in commands[name].params}
        for old in flags:
            new = now.pop(old["names"][0])
            assert set(new.opts) >= set(old["names"]) and new.required <= old["required"]
            assert new.envvar == old["variable"] and new.multiple >= old["many"]
        assert not [key for key, added in now.items() if added.required]


@FORMAT1
def test_the_other_json_documents_keep_their_keys(hpo, files, expected, data):
    assert_holds(hpo("status", "--all", "--json", "--runs", "sqlite").json, expected["all"])
    tables = hpo("reproduce", "--budget", 0, "--json", "--data", data).json
    assert_holds(tables, expected["reproduce"], tolerance=1e-6)


def test_a_program_that_uses_every_documented_name_gets_the_same_results(files, expected, version):
    shutil.copy(TESTS / f"format{version}" / "program.py", "program.py")
    found = json.loads(subprocess.check_output([sys.executable, "program.py"]))
    old = expected["program"]
    for name, fields in old.get("fields", {}).items():  # more may follow them
        found["fields"][name] = found["fields"][name][: len(fields)]
    if version == 2:
        found["answer"] = found["answer"][:3]  # its reason follows
    else:  # this support is large enough to teach the model, so only the labels stay
        found["classify"], old = [a[0] for a in found["classify"]], dict(old)
        old["classify"] = [answer[0] for answer in old["classify"]]
    assert_holds(found, old, tolerance=1e-4)


@FORMAT2
def test_the_release_and_this_version_never_work_on_one_study(hpo, files, expected, release):
    def theirs(*arguments):
        command = [sys.executable, "-m", "hpo", *map(str, arguments), *flags]
        return subprocess.Popen(command, env=release, stderr=subprocess.PIPE, text=True)

    flags = "--name", "command", "--runs", "sqlite"
    running = theirs("launch", "command.toml", "--workers", 1, "--trials", 80)
    try:
        eventually(stored("sqlite:///sqlite/studies.db", "command").workers)
        for command in ("worker", "launch"):
            refused = hpo(command, "command.toml", *flags, status=2)
            assert "workers of an earlier release" in refused.err
        hpo("stop", *flags)
        assert running.wait(60) == 0
    finally:
        running.kill()
    hpo("launch", "command.toml", "--workers", 1, "--trials", 7, *flags)
    (line,) = (refused := theirs("status")).communicate()[1].splitlines()
    assert refused.returncode == 2 and "has format 3" in line and "upgrade to hpo" in line
