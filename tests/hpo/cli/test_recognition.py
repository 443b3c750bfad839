"""`pretrained` on faces, which are unlike anything that it could have been calibrated on."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import oneshot
from hpo import InputError
from oneshot.inference import classifier
from tests.drawings import alphabet


@pytest.fixture(scope="module")
def face(data):
    archive = zipfile.ZipFile(data / "photos" / "faces.zip")
    return lambda person, n: Image.open(io.BytesIO(archive.read(f"s{person}/{n}.pgm")))


@pytest.fixture
def write(face, hpo):
    def people(folder, persons, photographs, **options):
        for person in persons:
            Path(folder, f"s{person}").mkdir(parents=True, exist_ok=True)
            for n in photographs:
                face(person, n).save(f"{folder}/s{person}/{n}.jpg", quality=95, **options)

    return people


def test_a_gallery_teaches_decides_explains_and_can_be_mended(hpo, write, face, monkeypatch):
    write("staff", range(1, 13), (1, 2, 3))
    write("door", [*range(1, 13), *range(21, 31)], [4])
    Path("staff/s6/1.jpg").rename("staff/s7/misfiled.jpg")
    assert (
        "one class"
        in hpo("gallery", "add", "g", "staff/s1", "staff/s2", "--model", "pretrained", status=2).err
    )
    added = hpo("gallery", "add", "g", "staff", "--model", "pretrained")
    assert "misfiled.jpg is filed under s7, but looks like s6" in added.err
    [suspect] = hpo("gallery", "check", "g", "--json").json["suspects"]
    hpo("gallery", "move", "g", suspect["id"], suspect["looks_like"])
    checked = hpo("gallery", "check", "g")
    assert "No example seems" in checked.err and "At 10% false accepts" in checked.out

    classify = "classify", "pretrained", "--support", "g", "door"
    hpo(*classify, "--csv", "a.csv")
    rows = csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert {row["status"] for row in rows} == {"unchecked"}
    with monkeypatch.context() as kept:
        kept.setattr(classifier, "teach", None)
        answers = hpo(*classify, "--reject", "--json").json
    known = [each for each in answers if int(each["image"].split("/")[1][1:]) < 13]
    right = [each for each in known if f"/{each['label']}/" in each["image"]]
    assert len(right) >= 5 and sum(each["label"] is not None for each in answers) <= len(known) + 2
    assert all(each["score"] >= each["threshold"] and "staff/" in each["nearest"] for each in right)
    assert hpo(*classify, "--threshold", answers[0]["threshold"], "--json").json == answers
    assert "allow 7.7%" in hpo(*classify, "--false-accepts", "1%", status=2).err
    face(1, 2).resize((70, 85)).save("door/s1/smaller.jpg")
    ended = hpo("evaluate", "pretrained", "--support", "g", "--images", "door", "--json")
    new = [each in right for each in known if each["image"] not in ended.err]
    assert ended.json["accepted_and_right_at_10"]["accuracy"] == pytest.approx(np.mean(new))
    assert (
        "smaller.jpg" in ended.err and len(new) > 10 and "accepted_and_right_at_1" not in ended.json
    )

    pair = "compare", "pretrained", "door/s21/4.jpg", "door/s22/4.jpg"
    alone = hpo(*pair)
    assert alone.out.startswith("undecided: the score is") and "--support FOLDER" in alone.err
    assert "give --support" in hpo(*pair, "--false-accepts", "50%", status=2).err
    assert hpo(*pair, "--support", "g", "--json").json["same"] is False
    gallery = oneshot.load("pretrained").gallery("g")
    same = [gallery.compare(face(n, 1), face(n, 2)).same for n in range(21, 31)]
    different = [gallery.compare(face(n, 1), face(n + 10, 1)).same for n in range(21, 31)]
    assert sum(same) >= 8 and sum(different) <= 2
    black = np.random.default_rng(0).integers(2, 6, (200, 300, 3), np.uint8)
    black[0, 0] = 255
    assert gallery.classify(black)[0].label is None and not gallery.compare(black, black).same


def test_a_running_classify_sees_its_gallery_change(hpo, write, omniglot_model):
    write("staff", (1, 2), [1])
    hpo("gallery", "add", "g", "staff", "--model", omniglot_model)
    command = [sys.executable, "-m", "hpo", "classify", omniglot_model, "--support", "g", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:

        def answer():
            print("staff/s1/1.jpg", file=run.stdin, flush=True)
            return json.loads(run.stdout.readline())

        assert answer()["label"] == "s1"
        hpo("gallery", "rename", "g", "s1", "Ann")
        assert answer()["label"] == "Ann"
        first = hpo("gallery", "list", "g", "--images", "--json").json["examples"][0]
        hpo("gallery", "remove", "g", "--image", first["id"])
        assert (last := answer())["label"] == "s2" and last["probability"] is None
    assert "no image 99" in hpo("gallery", "move", "g", 99, "x", status=2).err


def test_a_gallery_keeps_pixels_alone_and_names_what_clashes(hpo, write, omniglot_model):
    exif = Image.Exif()
    exif[0x8825] = {18: "SECRET"}
    write("staff", [1], [1], exif=exif, comment="SECRET", xmp=b"SECRET")
    add = "gallery", "add", "g", "staff/s1/1.jpg", "--model", omniglot_model, "--label"
    hpo(*add, "wrong")
    assert (
        b"SECRET" in Path("staff/s1/1.jpg").read_bytes() and b"SECRET" not in Path("g").read_bytes()
    )
    assert "under both wrong and right" in hpo(*add, "right").err
    write("staff", [1], [1])
    assert "has changed, and right has both" in hpo(*add, "right").err


def test_a_gallery_keeps_the_models_white_level(hpo, omniglot_model):
    model = oneshot.load(omniglot_model)._model
    model = oneshot.Predictor(replace(model, config=model.config.replace({"image.white": 65535})))
    scan = np.random.default_rng(0).integers(0, 4000, (360, 360)).astype(np.uint16)
    Image.fromarray(scan).save("dim.tif")
    oneshot.GalleryFile("g").add(model, {"file": "dim.tif", "array": scan})
    with closing(sqlite3.connect("g")) as database:
        for (kept,) in database.execute("SELECT picture FROM pictures"):
            assert np.mean(Image.open(io.BytesIO(kept))) == pytest.approx(7.8, abs=1)


def test_a_search_of_the_same_classes_begins_with_pretrained_and_tests_another_day(
    hpo, write, face
):
    for day, photographs in enumerate([(1, 2), (3, 4), (5,)], 1):
        exif = Image.Exif()
        exif[0x0132] = f"2026:01:0{day} 10:00:00"
        write("staff", range(1, 11), photographs, exif=exif)
    launch = "launch", "--images", "staff", "--same-classes", "--trials", 2, "--workers", 1
    assert "another day" in hpo(*launch).out
    first = hpo("export", "--trial", 0, "--json").json
    wanted = oneshot.load("pretrained")._model.config.flat()
    assert all(first[key] == value for key, value in wanted.items() if key.startswith("encoder."))
    hpo("export", "--images", "staff", "--trial", 1, "--model", "model")
    top = hpo("evaluate", "model", "--images", "staff", "--json").json["top_1"]
    assert (top["images"], top["left_out"]) == (10, 0) and top["accuracy"] >= 0.8

    model = oneshot.load("model")
    noise = np.random.default_rng(0).integers(0, 255, (2, 8, 8, 3), np.uint8)
    assert model.compare(*noise).same is None and np.isnan(model.score(*model.embed(list(noise))))
    assert model.compare(face(21, 1), face(21, 2)).same
    with pytest.raises(InputError, match="not calibrated"):
        oneshot.load("pretrained").score(*np.ones((2, 384)))
    write("one day", range(1, 11), (1, 2))
    assert (
        "two days"
        in hpo("launch", "--images", "one day", "--same-classes", "--name", "b", status=2).err
    )


def test_an_exported_graph_decides_as_a_taught_support_does(hpo, omniglot_model, data, monkeypatch):
    monkeypatch.setattr("oneshot.metrics.teaching.BETTER", 0)
    characters = alphabet(data, "Keble")
    kept = oneshot.GalleryFile("g")
    kept.add(
        model := oneshot.load(omniglot_model), {k: v[:3] for k, v in list(characters.items())[:20]}
    )
    assert hpo("gallery", "check", "g", "--json").json["head"] == "fitted"
    hpo("onnx", omniglot_model, "--support", "g", "--reject", "-o", "g.onnx")
    queries = [each[5] for each in characters.values()]
    images = np.stack([255 - np.asarray(each.convert("L")) for each in queries])[:, None]
    labels, shares = onnxruntime.InferenceSession("g.onnx").run(
        ["labels", "probabilities"], {"images": images}
    )
    answers = model.classify(queries, "g", reject=True)
    assert list(labels) == [each.label or "" for each in answers] and "" in labels
    assert shares.max(1) == pytest.approx([each.probability for each in answers], abs=1e-3)


def test_a_part_with_one_class_is_named_and_left_out(hpo, write):
    write("set/train", range(1, 13), (1, 2))
    write("set/test", [20], (1, 2))
    assert "test part is left out, as s20 is its only class" in hpo("check", "set").out
