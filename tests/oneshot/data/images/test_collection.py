import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneshot.config.schema import Config
from oneshot.data.data_module import load_data
from oneshot.data.images import files
from oneshot.data.images.labels.listing import entry
from oneshot.data.images.splitting import LEAST, split_classes
from oneshot.data.images.summary import summary
from oneshot.errors import InputError
from tests.drawings import write_classes

CONFIG = Config.of({"data.source": "images"})
NAMES = [f"class {number}" for number in range(12)] + ["кот", "猫", "<b>"]


def test_a_folder_its_zip_and_its_csv_are_one_problem_whatever_clutter_they_hold(tmp_path):
    root = write_classes(tmp_path / "outer" / "set", NAMES)
    clean = load_data(CONFIG, root)
    rows = [f"{name}/{variant}.png,{name}\n" for name in NAMES for variant in range(3)]
    (root / "list.csv").write_text("path,label\n" + "".join(reversed(rows)), encoding="utf-8")
    (root / "__MACOSX" / "猫").mkdir(parents=True)
    for clutter in (".DS_Store", "猫/Thumbs.db", "猫/._0.png", "__MACOSX/猫/0.png", "猫/notes.txt"):
        (root / clutter).write_text("clutter")
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "outer")
    for path in (root, root.parent, tmp_path / "set.zip", root / "list.csv"):
        dataset = load_data(CONFIG, path)
        assert (dataset.fingerprint, dataset.split) == (clean.fingerprint, clean.split)


def test_groups_are_held_out_whole_and_ready_made_parts_are_kept(tmp_path):
    grouped = write_classes(tmp_path / "a", [f"{g}/{c}" for g in "abcdefghij" for c in "wxyz"])
    groups = [{n[0] for n in part} for part in load_data(CONFIG, grouped).split.values()]
    assert sum(map(len, groups)) == 10
    parts = {"Train": "abcd", "val": "efg", "test": "hij"}
    made = write_classes(tmp_path / "b", [f"{part}/{c}" for part in parts for c in parts[part]])
    assert list(map("".join, load_data(CONFIG, made).split.values())) == list(parts.values())


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(2, 4)), min_size=10), st.integers(0, 99))
def test_every_class_is_in_exactly_one_part_and_no_part_is_too_small(classes, seed):
    entries = [
        entry(f"{label}/{image}", f"group{group}", str(label), "")
        for label, (group, size) in enumerate(classes)
        for image in range(size)
    ]
    options = CONFIG.data.model_copy(update={"split_seed": seed})
    parts = split_classes(entries, options).labels()
    assert sorted(n for part in parts.values() for n in part) == sorted({e.label for e in entries})
    assert all(len(parts[name]) >= least for name, least in LEAST.items())
    assert split_classes(entries[::-1], options).labels() == parts


def test_the_summary_names_what_was_skipped(tmp_path):
    write_classes(write_classes(tmp_path, NAMES), ["lonely"], 1)
    split = load_data(CONFIG, tmp_path).split
    train, test = split["train"][0], split["test"][0]
    shutil.copy(tmp_path / train / "0.png", tmp_path / test / "copy.png")
    (tmp_path / train / "broken.png").write_text("not a picture")
    text = "\n".join(summary(tmp_path, CONFIG).lines())
    assert "can only train (1): lonely" in text
    assert f"unreadable (1): {train}/broken.png" in text
    assert f"{test}/copy.png (of {train}/0.png)" in text
    assert "3-way, so chance is 33%" in text


@pytest.mark.parametrize(("classes", "sizes"), [(2, [0, 2, 0]), (6, [3, 3, 0]), (10, [4, 3, 3])])
def test_with_few_classes_the_test_goes_first_and_then_the_training(tmp_path, classes, sizes):
    found = summary(write_classes(tmp_path, NAMES[:classes]), CONFIG)
    assert list(map(len, found.split.values())) == sizes
    assert any("cannot be measured" in each for each in found.warnings) == (classes < 10)


def test_one_class_under_two_names_is_warned_of(tmp_path):
    write_classes(tmp_path, [*NAMES, "Class_3"])
    shutil.copytree(tmp_path / "class 1", tmp_path / "other")
    text = "\n".join(summary(tmp_path, CONFIG).warnings)
    assert "spelt alike: 'Class_3' and 'class 3'" in text
    assert "share images: class 1 and other\n" in text + "\n"


def test_folds_hold_out_other_classes_and_never_train_on_them(tmp_path):
    dataset = load_data(CONFIG, write_classes(tmp_path, NAMES))
    every, held_out = {*dataset.split["train"], *dataset.split["validation"]}, []
    for fold in dataset.folds(4):
        held_out += (labels := fold.validation.train_set().labels)
        assert set(fold.train.labels) == every - set(labels)
        for part in (fold.train, fold.validation.train_set()):
            folders = [{part.files[n].partition("/")[0] for n in row} for row in part.rows()]
            assert folders == [{label} for label in part.labels]
    assert sorted(held_out) == sorted(every)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_IMAGES", "images in a set"), ("MAX_UNPACKED_BYTES", "unpacks to")]
)
def test_a_set_past_a_limit_is_refused(tmp_path, monkeypatch, limit, message):
    shutil.make_archive(tmp_path / "set", "zip", write_classes(tmp_path / "set", NAMES))
    monkeypatch.setattr(files, limit, 40)
    with pytest.raises(InputError, match=message):
        load_data(CONFIG, tmp_path / "set.zip")
