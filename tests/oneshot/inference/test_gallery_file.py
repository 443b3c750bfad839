import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import oneshot
from oneshot.inference import embedding, gallery_file
from tests.drawings import write_alphabets

# It is killed once the file itself has been half changed.
KILLED = """
import os, sqlite3, sys
import oneshot

def connect(*arguments, connect=sqlite3.connect, **options):
    database = connect(*arguments, **options)
    database.execute("PRAGMA cache_size = 1")
    database.set_trace_callback(lambda sql: "INTO pictures" in sql and os.kill(os.getpid(), 9))
    return database

sqlite3.connect = connect
oneshot.GalleryFile("shop.gallery").add(oneshot.load(sys.argv[1]), "more")
"""


@pytest.fixture(scope="module")
def model(omniglot_model):
    return oneshot.load(omniglot_model)


@pytest.fixture
def gallery(model, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_alphabets(tmp_path / "known", data, ["Keble"], range(2))
    write_alphabets(tmp_path / "more", data, ["Angelic"], range(2))
    write_alphabets(tmp_path / "queries", data, ["Keble"], [5])
    stored = oneshot.GalleryFile("shop.gallery")
    assert stored.add(model, "known") == 52
    return stored


def answers(model, support):
    return model.classify(sorted(Path("queries").rglob("*.png")), support)


@pytest.mark.filterwarnings("ignore:Folders of one name")
def test_it_answers_as_its_folder_does_through_every_change(model, gallery, monkeypatch):
    assert answers(model, "shop.gallery") == answers(model, "known")
    shutil.copytree("more", "known", dirs_exist_ok=True)
    embedded, embed = [], embedding._embed
    monkeypatch.setattr(embedding, "_embed", lambda m, x: embedded.append(len(x)) or embed(m, x))
    assert gallery.add(model, "known") == sum(embedded) == 40
    assert gallery.remove("Keble/character03") == 2
    shutil.rmtree("known/Keble/character03")
    assert answers(model, "shop.gallery") == answers(model, "known")
    assert len(gallery.counts()) == 45


def test_another_model_is_refused_until_it_is_reindexed(hpo, gallery, omniglot_model):
    shutil.copytree(omniglot_model, "other")
    config = Path("other/config.toml")
    config.write_text(config.read_text().replace("poses = true", "poses = false"))
    for command in (
        "classify other --support shop.gallery queries",
        "gallery add shop.gallery more --model other",
    ):
        assert "hpo gallery reindex" in hpo(*command.split(), status=2).err
    expected = answers(oneshot.load("other"), "known")
    shutil.rmtree("known")
    assert "52 images" in hpo("gallery", "reindex", "shop.gallery", "--model", "other").out
    assert answers(oneshot.load("other"), "shop.gallery") == expected


def test_a_kill_in_the_middle_of_an_add_leaves_it_as_it_was(model, gallery, omniglot_model):
    before, size = answers(model, "shop.gallery"), Path("shop.gallery").stat().st_size
    assert subprocess.run([sys.executable, "-c", KILLED, omniglot_model]).returncode == -9
    assert Path("shop.gallery").stat().st_size > size
    assert answers(model, "shop.gallery") == before
    assert gallery.add(model, "more") == 40


def test_writers_at_once_lose_nothing_and_one_that_waits_too_long_is_told(
    model, gallery, monkeypatch
):
    new = oneshot.GalleryFile("new.gallery")
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda each: new.add(model, each), ["known", "more", "more"])) == 92
    assert set(new.counts().values()) == {2} and len(new.counts()) == 46
    monkeypatch.setattr(gallery_file, "WAIT_SECONDS", 0.05)
    (other := sqlite3.connect("new.gallery")).execute("BEGIN IMMEDIATE")
    with pytest.raises(oneshot.InputError, match="other writer"):
        new.remove("Keble/character01")
    other.close()


def test_a_gallery_that_another_writer_begins_meanwhile_is_added_to(model, gallery, monkeypatch):
    def is_gallery(path, look=gallery_file.is_gallery):
        found = look(path)
        path.touch()
        return found

    monkeypatch.setattr(gallery_file, "is_gallery", is_gallery)
    assert oneshot.GalleryFile("new.gallery").add(model, "more") == 40


def test_what_is_no_gallery_is_refused_and_left_alone(hpo, gallery, omniglot_model):
    Path("notes.txt").write_text("mine")
    Path("cut").write_bytes(Path("shop.gallery").read_bytes()[:5000])
    shutil.copy("shop.gallery", "newer")
    for name, statement in (
        ("newer", "PRAGMA user_version = 3"),
        ("mine.db", "CREATE TABLE t (x)"),
    ):
        (database := sqlite3.connect(name)).execute(statement)
        database.close()
    for name, cause in {
        "notes.txt": "not a gallery",
        "mine.db": "not a gallery",
        "cut": "malformed",
        "newer": "upgrade",
    }.items():
        before = Path(name).read_bytes()
        assert cause in hpo("gallery", "add", name, "more", "--model", omniglot_model, status=2).err
        assert Path(name).read_bytes() == before
    assert "no label 'x'" in hpo("gallery", "remove", "shop.gallery", "x", status=2).err


def test_reading_it_leaves_a_writer_in_the_same_process_its_lock(gallery):
    (writer := sqlite3.connect("shop.gallery")).execute("BEGIN IMMEDIATE")
    assert len(gallery.counts()) == 26
    script = "import sqlite3; sqlite3.connect('shop.gallery', 0).execute('BEGIN IMMEDIATE')"
    assert b"locked" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    writer.close()
