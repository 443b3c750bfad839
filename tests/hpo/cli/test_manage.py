"""Copying and deleting, and what they do to a study's files."""

import shutil
from pathlib import Path

import pytest

from hpo.runtime.coordinator import Coordinator
from hpo.runtime.run_folder import RunFolder
from hpo.storage.registry import rename_study, study_names
from tests.studies import LOCAL, claim, finish, new_study, stored, train

FILES = {
    "logs/trial-0.log": "a log",
    "checkpoints/config-0.abc": "weights",
    "checkpoints/config-1.def/step-3/net.pt": "an objective's state",
}


def folder(study):
    return RunFolder(Path("hpo-runs"), study)


def files(study):
    path = folder(study).path
    return {str(f.relative_to(path)): f.read_text() for f in path.glob("*/**/*") if f.is_file()}


def with_files(study, more=()):
    for name, text in (FILES | dict(more)).items():
        (file := folder(study).path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return study


def test_a_copy_has_files_of_its_own(hpo, storage):
    original = new_study(LOCAL, 2)
    running = {f"checkpoints/{claim(original).checkpoint}": "a running trial's"}
    Coordinator(with_files(original, running)).release("a")
    hpo("copy", storage)
    copy = stored(storage)
    assert files(copy) == FILES | running
    finish(copy)
    hpo("delete", "--yes", "--storage", storage)
    assert not folder(copy).path.exists() and files(original) == FILES | running

    with_files(original, {"checkpoints/.writing-x/config-2.abc": "half of it"})
    hpo("copy", storage)
    hpo("delete", "--yes")
    assert files(stored(storage)) == FILES | running


def test_a_refused_copy_leaves_no_folder(hpo):
    original = with_files(new_study(LOCAL))
    assert "already has a study" in hpo("copy", LOCAL, status=2).err
    assert [each for each in Path("hpo-runs").iterdir() if each.is_dir()] == [folder(original).path]


def test_a_copy_that_finds_no_files_says_where_they_belong(hpo):
    original = with_files(new_study(LOCAL))
    told = hpo("copy", "sqlite:///copy.db", "--storage", LOCAL, "--runs", "elsewhere").err
    shutil.copytree(folder(original).path, f"hpo-runs/{told.split('copy it to ')[1].split('.')[0]}")
    assert files(stored("sqlite:///copy.db")) == FILES


def run_a_trial(study):
    train(study, claim(study))
    Coordinator(study).release("a")


@pytest.mark.parametrize(
    ("meanwhile", "cause"),
    [
        (claim, "run `hpo stop` first"),
        (run_a_trial, "has changed meanwhile"),
        (lambda study: rename_study(study, "kept"), "has been renamed"),
    ],
)
def test_delete_spares_a_study_that_was_taken_up_while_it_asked(
    hpo, storage, monkeypatch, meanwhile, cause
):
    study = with_files(new_study(storage))
    monkeypatch.setattr("hpo.cli.manage.confirm", lambda *_, **__: meanwhile(study) or True)
    assert cause in hpo("delete", "--storage", storage, status=2).err
    (name,) = study_names(study.database)
    assert files(stored(storage, name)) == FILES
