"""No way of presenting a model's own images or classes gets them into its test."""

import json
import shutil
import tomllib

import PIL.Image
import PIL.ImageOps
import pytest

import hpo as api
from hpo.learners.siamese.study_file import load_config, load_study
from oneshot.data.data_module import load_data
from oneshot.data.datasets.archives import open_archive
from tests.drawings import write_alphabets, write_classes


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_alphabets(root / "pics", data, ["Keble", "Angelic"], range(4))
    settings = {"training.epochs": 1, "scoring.poses": False}
    api.train(
        "images", root / "model", images=root / "pics", settings=settings, runs=root, threads=1
    )
    return root


@pytest.fixture
def pics(trained, tmp_path):
    return shutil.copytree(trained / "pics", tmp_path / "pics")


def split(trained):
    return json.loads((trained / "model" / "split.json").read_text())


def one_shot(hpo, trained, images):
    return hpo("evaluate", trained / "model", "--images", images, "--json").json["one_shot"]


def test_a_folder_inside_the_set_tests_only_its_test_classes(hpo, trained, pics):
    own = sum(label.startswith("Keble") for label in split(trained)["test"])
    found = one_shot(hpo, trained, pics / "Keble")
    assert (found["classes"], found["left_out"]) == (
        own,
        {"classes": 26 - own, "images": 4 * (26 - own)},
    )


@pytest.mark.parametrize(
    "changed",
    [
        lambda picture: picture,
        lambda picture: picture.resize((80, 80)),
        lambda picture: PIL.ImageOps.invert(picture).resize((300, 300)),
    ],
)
def test_classes_are_known_after_they_are_renamed_and_saved_again(hpo, trained, pics, changed):
    for file in list(pics.rglob("*.png")):
        (folder := pics.parent / "copy" / f"{file.parts[-3][0]}{file.parts[-2][-2:]}").mkdir(
            parents=True, exist_ok=True
        )
        changed(PIL.Image.open(file)).save(folder / f"x{file.stem}.jpg", quality=60)
    found = one_shot(hpo, trained, "copy")
    assert found["classes"] == len(split(trained)["test"]) == 46 - found["left_out"]["classes"]


def test_an_omniglot_model_is_not_tested_on_its_background_set(hpo, omniglot_model, data, tmp_path):
    with open_archive(next((data / "omniglot").glob("images_background*"))) as archive:
        for match in archive.matches(r"Greek/(character0\d/\w+\.png)"):
            (file := tmp_path / "set" / "Greek" / match[1]).parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_bytes(archive.read(match.string))
    refused = hpo("evaluate", omniglot_model, "--images", "set", status=2).err
    assert "9 classes that trained or chose it under other names" in refused
    write_alphabets(tmp_path / "set", data, ["Atlantean"], range(2))
    shutil.copy(file, "set/Atlantean/character01/stray.png")
    found = hpo("evaluate", omniglot_model, "--images", "set", "--json").json["one_shot"]
    assert found["classes"] == 25 and found["left_out"]["classes"] == 10


def test_a_job_and_a_list_of_pairs_leave_out_the_images_that_it_met(hpo, trained, pics, data):
    write_alphabets(pics.parent / "support", data, ["Keble", "Angelic"], [9])
    flags = "--support", "support", "--images", pics, "--json"
    found, test = hpo("evaluate", trained / "model", *flags).json["top_1"], split(trained)["test"]
    assert (sorted(found["classes"]), found["left_out"]) == (test, 4 * (46 - len(test)))
    met = split(trained)["validation"][0]
    rows = [(test[0], test[0], 1), (test[0], test[1], 0), (met, met, 1), (test[0], met, 0)]
    (pics / "pairs.csv").write_text("".join(f"{a}/0.png,{b}/1.png,{same}\n" for a, b, same in rows))
    found = hpo("evaluate", trained / "model", "--pairs", pics / "pairs.csv", "--json").json
    assert (found["verification"]["pairs"], found["verification"]["left_out"]) == (2, 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_keeps_its_part_when_the_set_grows_after_the_search(tmp_path, seed):
    from hpo.learners.siamese.learner import SiameseLearner
    from hpo.study.trial import Trial

    root = write_classes(tmp_path / "set", map(str, range(20)), 2)
    learner = SiameseLearner(load_study("images", {"data.split_seed": seed}, root))
    before = load_data(learner.configs.default, root).split
    text = learner.config_text(Trial(config_id=0, params={}, seed=0), [], {})
    (tmp_path / "best.toml").write_text(text, encoding="utf-8")
    assert tomllib.loads(text)["data"]["test_classes"] == before["test"]
    write_classes(root, map(str, range(20, 40)), 2)
    after = load_data(load_config(tmp_path / "best.toml", {}, root), root).split
    assert (after["validation"], after["test"]) == (before["validation"], before["test"])
    assert len(after["train"]) == len(before["train"]) + 20
