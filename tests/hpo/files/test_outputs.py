"""No output replaces an input, or anything but an earlier output of its kind."""

import csv
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import hpo as api
from hpo.errors import InputError
from hpo.files import outputs
from hpo.files.outputs import check_output
from tests.studies import LOCAL

WRITERS = {
    "best.toml": ("export", "-o"),
    "other.toml": ("export", "--trial", 0, "-o"),
    "best.json": ("export", "-o"),
    "trials.csv": ("export", "--csv"),
    "report.html": ("report", "-o"),
}
PRECIOUS = {
    "study.toml": 'command = ["sh", "fit.sh"]\n',
    "grown.toml": "# Winner: trial 1\nseed = 3\n[space]\nx = 1\n",
    "pyproject.toml": '[project]\nname = "mine"\n',
    "config.json": '{"seed": 1, "data": "/mnt"}',
    "labels.csv": "image,label\na.png,a\n",
    "index.html": "<!doctype html>\n<p>mine",
    "train.py": "print(1)\n",
    "notes": "what I found\n",
}


@pytest.fixture
def study(hpo):
    def objective(trial):
        trial.set_user_attr("auc", 0.75)
        trial.set_user_attr("seconds", [1, 2])
        return (
            trial.suggest_int("seed", 5, 5) + trial.suggest_int("params_seed", 1, 1) - trial.number
        )

    api.optimize(objective, trials=2, name="s")


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def test_each_output_replaces_only_its_own_kind(hpo, study):
    for name, command in WRITERS.items():
        hpo(*command, name)
        Path(name).chmod(0o600)
        hpo(*command, name)
        assert Path(name).stat().st_mode & 0o777 == 0o600
    for name, text in PRECIOUS.items():
        Path(name).write_text(text)
    Path("link").symlink_to("hpo-runs/studies.db")
    before = contents()
    for own, command in WRITERS.items():
        others = [name for name in WRITERS if WRITERS[name][-1] != command[-1] and name != own]
        for name in (*PRECIOUS, *others, "hpo-runs/studies.db", "link", "hpo-runs", "new.png"):
            assert name in hpo(*command, name, status=2).err
    assert "also uses" in hpo("export", "-o", "both", "--csv", "both", status=2).err
    assert contents() == before


def test_links_and_pipes_are_written_through(hpo, study):
    Path("latest.csv").symlink_to("kept.csv")
    hpo("export", "--csv", "latest.csv")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        hpo("export", "--csv", "pipe")
        assert reader.read() == Path("kept.csv").read_bytes()
    assert Path("latest.csv").is_symlink() and Path("pipe").is_fifo()


def test_an_input_is_refused_by_any_name_even_where_it_is_of_that_kind(tmp_path):
    (answers := tmp_path / "a.csv").write_text("image,label,status,candidate_1,probability_1\n")
    (tmp_path / "b.csv").hardlink_to(answers)
    check_output(answers, outputs.ANSWERS, ["elsewhere.csv"])
    with pytest.raises(InputError, match="also uses"):
        check_output(answers, outputs.ANSWERS, [tmp_path / "b.csv"])


def test_the_table_has_distinct_columns_and_the_users_attributes(hpo, study):
    hpo("export", "--csv", "trials.csv")
    header, first, _ = csv.reader(Path("trials.csv").read_text("utf-8-sig").splitlines())
    assert len(set(header)) == len(header)
    assert dict(zip(header[-4:], first[-4:], strict=True)) == {
        "params_seed": "5",
        "params_params_seed": "1",
        "user_attrs_auc": "0.75",
        "user_attrs_seconds": "[1, 2]",
    }


def test_a_read_only_url_is_read_and_never_written(hpo, study):
    before, flags = contents(), ("--storage", f"{LOCAL}?mode=ro&timeout=9")
    assert hpo("status", "--json", *flags).json["name"] == "s"
    for command in (["delete", "--yes"], ["enqueue", "seed=5"], ["stop"]):
        assert "readonly" in hpo(*command, *flags, status=1).err
    assert "only the options" in hpo("status", "--storage", f"{LOCAL}?immutable=1", status=2).err
    assert contents() == before


@pytest.mark.parametrize("table", ["studies", "trials"])
def test_another_programs_database_is_left_as_it_is(hpo, study, table):
    with closing(sqlite3.connect("lab.db")) as database:
        database.execute(f"CREATE TABLE {table} (owner TEXT)")
    before = contents()
    assert repr(table) in hpo("copy", "sqlite:///lab.db", status=2).err
    assert contents() == before


@pytest.mark.parametrize("named", [True, False], ids=["with an owner", "from format 2"])
def test_a_copy_of_a_database_changes_none_of_the_originals_files(hpo, named):
    def objective(trial):
        trial.report(-trial.number, 1, save=lambda folder: (folder / "net").write_text("weights"))
        return -trial.number

    api.optimize(objective, trials=1, name="s")
    for owner in [] if named else Path().rglob("owner.json"):
        owner.unlink()
    for name in ("deleted", "resumed"):
        shutil.copy("hpo-runs/studies.db", f"{name}.db")
    before = {file: text for file, text in contents().items() if file.parts[0] == "hpo-runs"}
    hpo("export", "--checkpoint", "read", "--storage", "sqlite:///deleted.db")
    assert "left as it is" in hpo("delete", "--yes", "--storage", "sqlite:///deleted.db").err
    assert api.optimize(objective, trials=3, name="s", storage="sqlite:///resumed.db").checkpoint
    assert contents().items() > before.items()
    hpo("delete", "--yes", "--storage", "sqlite:///resumed.db")
    assert {
        file: text for file, text in contents().items() if file.parts[0] == "hpo-runs"
    } == before


def test_a_restored_postgresql_database_owns_none_of_the_originals_files(hpo, postgres):
    api.optimize(lambda trial: 0, trials=1, name="s", storage=(url := postgres.new_database()))
    server, _, name = url.rpartition("/")
    with psycopg.connect(postgres.new_database(), autocommit=True) as sql:
        sql.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        sql.execute(f"CREATE DATABASE copy_{name} TEMPLATE {name}")
    hpo("delete", "--yes", "--storage", f"{server}/copy_{name}")
    assert list(Path().rglob("trial-0.log"))
    hpo("delete", "--yes", "--storage", url)
    assert not list(Path().rglob("trial-0.log"))


def test_a_tilde_is_the_home_folder_in_python_and_in_flags(hpo, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    api.optimize(lambda trial: 0, trials=1, runs="~/runs")
    hpo("export", "--runs=~/runs", "--csv=~/trials.csv")
    assert list(Path().iterdir()) == [Path("home")] and Path("home/trials.csv").exists()
