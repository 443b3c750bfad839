"""The main job, from the command line, with real trainings."""

import io
import json
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import hpo as api
import oneshot
from hpo.learners.siamese.study_file import load_config, load_study
from oneshot.config.shapes import macs_per_image
from oneshot.data.data_module import load_data
from oneshot.evaluation.held_out import TEST
from oneshot.inference.formats import load_model
from tests.studies import LOCAL, new_study, sets, stored

SHORT = sets("search.epochs=4", "search.finalists=1", "batch.per_epoch=10")
ONE_POSE = sets("scoring.poses=false")
BLINK = sets("search.epochs=1", "search.finalists=0", "batch.per_epoch=2", "validation.drawers=2")
BLINK += ONE_POSE


def results(name, storage=LOCAL):
    study = stored(storage, name)
    return [(t.params, t.seed, t.value, t.stop) for t in study.state().rows] + [study.curves()]


@pytest.mark.processes
def test_launch_export_train_and_evaluate(hpo, tmp_path):
    launched = hpo("launch", "demo", "--trials", 12, "--workers", 2, *SHORT)
    status = hpo("status", "--json").json
    assert status["trials"]["complete"] + status["trials"]["pruned"] == 12
    assert status["trials"]["pruned"] and status["best"]["confirmed"]
    sentence = launched.out.splitlines()[-1]
    assert sentence.startswith(f"Winner: trial {status['best']['number']}")
    assert sentence in hpo("status").out
    assert sentence in hpo("export", "-o", "best.toml", "--model", "as-searched").err
    assert "hpo export" in launched.err.partition("Next:")[2]

    summary = api.train("best.toml", "model", threads=1, settings={"training.epochs": 8})
    assert summary == tomllib.loads((tmp_path / "model" / "model.toml").read_text())["training"]
    assert json.loads(json.dumps(api.evaluate("model"))) == hpo("evaluate", "model", "--json").json
    for model in ("as-searched", "model"):
        low, high = (wide := hpo("evaluate", model, "--json").json["wide"])["ci95"]
        assert 0.15 < low < wide["accuracy"] < high  # chance is 0.05

    trials = stored(LOCAL, "demo").state().trials
    for trial in {each.state: each for each in trials}.values():
        text = hpo("export", "--trial", trial.number).out
        (tmp_path / "trial.toml").write_text(text)
        assert tomllib.loads(text)["origin"]["seed"] == trial.seed
        flags = next(line for line in text.splitlines() if "--threads" in line).split()[1:]
        again = hpo("train", "trial.toml", "-o", folder := f"again-{trial.number}", *flags)
        if trial.state == "COMPLETE":  # which is scored as its saved model is, in every pose
            assert load_model(tmp_path / folder).summary.validation_error == trial.value
        else:
            assert f"best {trial.value:.2%}" in again.err


def test_a_trial_is_judged_at_the_very_epochs_that_its_rungs_name(hpo):
    rungs = sets("search.rungs=[3, 5]", "search.epochs=6", "search.pruner=none")
    hpo("launch", "demo", "--trials", 1, *BLINK, *rungs)
    study = stored(LOCAL, "demo")
    curve = dict(study.curves()[0])
    best = [min(error for epoch, error in curve.items() if epoch <= rung) for rung in (3, 5)]
    assert {3, 5} <= curve.keys() and list(study.state().trials[0].rungs) == best


def test_time_that_is_too_short_for_any_trial_still_gives_its_best_model(hpo, step_clock):
    endless = sets("search.epochs=9999", "training.epochs=9999", "training.patience=9999")
    ended = hpo("launch", "demo", "--timeout", "8s", "--workers", 1, *endless)
    assert "No trial has run to its end." in ended.out
    hpo("export", "--model", "model")
    assert hpo("evaluate", "model", "--json").json["wide"]["accuracy"] > 0.15


def test_a_final_training_takes_in_the_validation_classes_and_a_search_may_not(hpo, tmp_path):
    config = load_config("demo")
    apart, both = (load_data(config.replace({"data.with_validation": on})) for on in (False, True))
    validation = apart.validation.train_set()
    assert both.train.count.tolist() == apart.train.count.tolist() + validation.count.tolist()
    last = both.train.image(torch.tensor(len(both.train.count) - 1), torch.tensor(0))
    theirs = validation.image(torch.tensor(len(validation.count) - 1), torch.tensor(0))
    assert both.train.images[last].equal(validation.images[theirs])
    trained = hpo("train", "demo", "-o", "model", "--with-validation", *sets("training.epochs=1"))
    assert "flatters" in trained.err and load_model(tmp_path / "model").config.data.with_validation
    refused = hpo("launch", "demo", *sets("data.with_validation=true"), status=2)
    assert "cannot train on the classes that score it" in refused.err


def test_a_seeded_study_repeats_exactly_from_python_and_another_seed_does_not(hpo):
    hpo("launch", "demo", "--trials", 12, "--workers", 1, "--seed", 5, *SHORT, *ONE_POSE)
    settings = {"search.epochs": 4, "search.finalists": 1, "batch.per_epoch": 10}
    same = {"workers": 1, "settings": settings | {"scoring.poses": False}}
    winner = api.launch("demo", name="again", trials=12, seed=5, model="model", **same)
    assert results("again") == results("demo")
    assert winner == api.winner("again") and winner.confirmed
    assert oneshot.load("model").embed(np.eye(30)).shape[0] == 1

    other = "--name", "other", "--from", "demo", "--seed", 6, "--trials", 3, "--workers", 1
    assert "demo is untested" in hpo("launch", "demo", *other, *BLINK).out
    assert results("other")[0][1] != results("demo")[0][1]


def test_a_study_is_unchanged_when_the_test_alphabets_are_noise(hpo, data, tmp_path):
    source = data / "omniglot"
    if not (source / "images_evaluation.zip").exists():
        pytest.skip("it rewrites the zipped data")
    (noisy := tmp_path / "noisy" / "omniglot").mkdir(parents=True)
    (noisy / "images_background.zip").symlink_to(source / "images_background.zip")
    noise, replaced = io.BytesIO(), 0
    PIL.Image.fromarray(np.random.default_rng(0).random((105, 105)) < 0.5).save(noise, "PNG")
    with (
        zipfile.ZipFile(source / "images_evaluation.zip") as real,
        zipfile.ZipFile(noisy / "images_evaluation.zip", "w") as fake,
    ):
        for name in real.namelist():
            secret = name.endswith(".png") and name.split("/")[-3] in TEST
            fake.writestr(name, noise.getvalue() if secret else real.read(name))
            replaced += secret
    assert replaced == 382 * 20
    one_size = *BLINK, *sets("space.image.size=32")
    for name, folder in (("real", data), ("noisy", noisy.parent)):
        flags = "--name", name, "--data", folder, "--device", "cpu"
        hpo("launch", "omniglot", "--trials", 3, "--workers", 1, *flags, *one_size)
    assert results("real") == results("noisy")


def test_the_gpu_study_runs_on_a_cpu_into_postgresql_and_patience_stops_a_trial(hpo, postgres):
    url = postgres.new_database()
    short = sets(
        *("search.epochs=6", "search.pruner=none", "search.finalists=0", "search.max_macs=1e9"),
        *("training.patience=1", "validation.every=1", "validation.drawers=2"),
        *("batch.per_epoch=1", "batch.classes=4", "scoring.poses=false"),
        *("space.conv*.filters=16", "data.source=glyphs"),
    )
    flags = "--device", "cpu", "--storage", url
    hpo("launch", "omniglot-gpu", "--trials", 3, *flags, *short)
    study = stored(url, "omniglot-gpu")
    assert study.spec.settings["image.size"] == 105
    assert [trial.state for trial in study.state().trials] == ["COMPLETE"] * 3
    assert "patience" in [trial.stop for trial in study.state().trials]


def test_the_papers_study_completes_trials_of_full_sized_networks_on_little_data(hpo):
    short = sets(
        *("training.epochs=1", "batch.pair_set=8", "batch.pairs=8", "batch.copies=0"),
        *("validation.drawers=2", "data.source=glyphs", "data.drawers=all"),
    )
    hpo("launch", "paper", "--trials", 2, "--device", "cpu", *short)
    study = stored(LOCAL, "paper")
    assert [study.spec.settings[key] for key in ("image.size", "fc.width")] == [105, 4096]
    assert [trial.state for trial in study.state().trials] == ["COMPLETE"] * 2


def test_a_timeout_closes_the_search_and_confirms_the_winner(hpo, step_clock):
    ended = hpo(
        "launch", "demo", "--trials", 50_000, "--timeout", "70s", "--workers", 1, *SHORT, *ONE_POSE
    )
    assert "The time is up" in ended.err
    status = hpo("status", "--json").json
    assert status["best"]["confirmed"] and not status["done"]


def test_a_worker_with_other_data_or_another_learner_is_refused(hpo, storage, monkeypatch):
    new_study(storage, spec=load_study("demo"))
    assert "other data" in hpo("worker", "--storage", storage, status=2).err
    monkeypatch.setattr("hpo.learners.siamese.learner.SiameseLearner.revision", 99)
    assert "revision 99" in hpo("worker", "--storage", storage, status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("launch demo --device cuda:63", "no device 'cuda:63'"),
        ("launch demo --timeout soon", "not a length of time"),
        ("launch nothing", "neither a file nor a built-in study"),
        ("train demo -o . ", "already exists"),
        ("evaluate .", "is not a model"),
        ("status", "hpo launch"),
    ],
)
def test_bad_usage_gets_one_sentence_and_writes_nothing(hpo, tmp_path, arguments, cause):
    (line,) = hpo(*arguments.split(), status=2).err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_the_version_is_the_newest_in_the_changelog(hpo):
    changelog = (Path(__file__).parents[3] / "CHANGELOG.md").read_text(encoding="utf-8")
    assert hpo("--version").out.split() == ["hpo", changelog.split("## ")[1].split()[0]]


def test_help_and_status_do_not_import_torch(tmp_path):
    new_study(url := f"sqlite:///{tmp_path}/studies.db", spec=load_study("demo"))
    for arguments in (["--help"], ["launch", "--help"], ["status", "--storage", url]):
        command = [sys.executable, "-X", "importtime", "-m", "hpo", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.split("|")[-1].strip() for line in log.splitlines()}
        assert "typer" in imported and "torch" not in imported


def test_a_front_of_error_and_cost_gives_a_small_model_that_trains(hpo):
    flags = "--also", "macs", "--also", "latency", "--trials", 12, "--workers", 1
    assert "The front has" in hpo("launch", "demo", *flags, *BLINK).out
    front = hpo("status", "--json").json["front"]
    _, macs, latency = min((each["values"] for each in front), key=lambda values: values[1])
    assert 0 < latency < 1000 and macs < max(each["values"][1] for each in front)
    hpo("export", "--where", f"macs <= {macs}", "-o", "small.toml", "--model", "small")
    assert macs_per_image(load_model(Path("small")).config) == macs
    assert "latency" in hpo("launch", "demo", "--also", "speed", "--name", "b", status=2).err
