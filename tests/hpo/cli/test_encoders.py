"""From a folder of photographs to answers, with the pretrained encoders' real weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import PIL.Image
import pytest

import oneshot
from hpo.learners.siamese.default_study import for_images
from hpo.learners.siamese.study_file import load_study
from oneshot.config.encoders import SMALL
from oneshot.inference.formats import load_model
from oneshot.nn import encoder_weights
from tests.drawings import write_alphabets, write_photographs
from tests.studies import LOCAL, sets, stored

STUDY = f"""
encoder = {{ name = "{SMALL}", size = 64, steps = 4 }}
search = {{ folds = 3, rungs = [1], pruner = "none", epochs = 1, finalists = 0 }}
[space]
"encoder.name".choices = ["{SMALL}", "none"]
"encoder.layer" = {{ low = 0, high = 3 }}
"encoder.tune".choices = ["nothing", "stage1"]
"stage1.learning_rate" = {{ low = 1e-4, high = 0.1, spacing = "log" }}
[[stages]]
grid.encoder.layer = [1, 3]
[[stages]]
grid.encoder.name = ["none"]
must_lead = true
[[stages]]
grid.encoder.tune = ["stage1"]
vary = ["stage1.*"]
"""


def offline(tmp_path, *arguments):
    """The command line in a process with an empty cache, for which the hub is out of reach."""
    empty = {
        name: str(tmp_path / "empty") for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")
    }
    command, environment = [sys.executable, "-m", "hpo", *map(str, arguments)], os.environ | empty
    return subprocess.run(
        command, env=environment | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
    )


def canvases(files, side):
    """Square photographs, as an ONNX model takes them."""
    bicubic = PIL.Image.Resampling.BICUBIC
    resized = [PIL.Image.open(each).resize((side, side), bicubic) for each in files]
    return np.stack(resized).transpose(0, 3, 1, 2)


def test_a_search_in_stages_gives_a_model_that_answers_alike_anywhere(hpo, photographs, tmp_path):
    write_photographs(tmp_path / "photos", photographs, 25, 8)
    Path("study.toml").write_text(STUDY)
    launched = hpo("launch", "study.toml", "--images", "photos", "--workers", 1, "--device", "cpu")
    assert "5-way one-shot" in launched.out
    assert "of 5 trials" in launched.err and " s left" not in launched.err
    trials = stored(LOCAL, "study").state().trials
    assert [(t.state, t.step) for t in trials] == [("COMPLETE", 3)] * 3 + [
        ("PRUNED", 1),
        ("COMPLETE", 3),
    ]

    hpo("export", "--images", "photos", "--model", "model", "-o", "best.toml")
    scores = hpo("evaluate", "model", "--images", "photos", "--json").json
    assert scores["five_shot"]["accuracy"] > scores["one_shot"]["accuracy"]
    assert scores["one_shot"]["accuracy"] > scores["nearest_neighbour"]["accuracy"] + 0.1
    files = sorted(map(str, Path("photos").glob("*/0.jpg")))[:8]
    embeddings = oneshot.load("model").embed(files)
    hpo("train", "best.toml", "--images", "photos", "-o", "again", "--threads", 1)
    assert np.allclose(oneshot.load("again").embed(files), embeddings, atol=1e-4)
    assert (oneshot.load("model").embed(files[5:]) == embeddings[5:]).all()

    # The cheapest trial is a best trade-off, and it is saved although its checkpoint is gone.
    hpo("report")
    hpo("export", "--images", "photos", "--trial", 2, "--model", "cheap")
    sizes = [Path(each, "weights.safetensors").stat().st_size for each in ("cheap", "model")]
    assert 5 * sizes[0] < sizes[1]

    command = "classify", "model", "--support", "photos/apple", *files, "--json"
    assert json.loads(offline(tmp_path, *command).stdout) == hpo(*command).json
    hpo("onnx", "model", "-o", "model.onnx")
    inputs = {"images": canvases(files, 64), "support": embeddings}
    found, _, same = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    assert np.allclose(found, embeddings, atol=1e-3)
    assert np.allclose(same, oneshot.load("model").score(embeddings, embeddings), atol=1e-3)


def test_a_timeout_that_is_too_short_for_one_trial_still_leaves_a_model(hpo, photographs, tmp_path):
    write_photographs(tmp_path / "photos", photographs, 25, 4)
    flags = "--images", "photos", "--workers", 1, "--device", "cpu", "--timeout", "0.1s"
    assert "The time is up" in hpo("launch", *flags).err
    hpo("export", "--images", "photos", "--model", "model")
    assert oneshot.load("model").embed(["photos/apple/0.jpg"]).any()


def test_six_classes_of_three_need_no_training_and_may_still_be_searched(
    hpo, photographs, tmp_path
):
    root = write_photographs(tmp_path / "photos", photographs, 6, 4)
    (tmp_path / "queries").mkdir()
    for file in root.glob("*/3.jpg"):
        file.rename(f"queries/{file.parent.name}.jpg")
    answers = hpo("classify", "pretrained", "--support", "photos", "queries", "--json").json
    assert sum(each["label"] == Path(each["image"]).stem for each in answers) >= 4
    Path("pretrained").mkdir()
    assert (
        "is not a model"
        in hpo("classify", "pretrained", "--support", "photos", "queries", status=2).err
    )
    launched = hpo(
        "launch",
        "--images",
        "photos",
        "--encoder",
        SMALL,
        "--device",
        "cpu",
        "--workers",
        1,
        *sets("encoder.size=64"),
    )
    assert "few-classes" in launched.err and "cannot be measured" in launched.err
    hpo("export", "--images", "photos", "--model", "model")
    assert "has not met" in hpo("evaluate", "model", "--images", "photos", status=2).err


def test_onnx_in_float32_answers_as_the_pretrained_model_does_in_int8(hpo, photographs, tmp_path):
    root = write_photographs(tmp_path / "photos", photographs, 4, 3)
    queries = [file.rename(f"{file.parent.name}.jpg") for file in sorted(root.glob("*/2.jpg"))]
    answers = hpo("classify", "pretrained", "--support", "photos", *queries, "--json").json
    assert {each["probability"] for each in answers} == {None}

    # Without quantisation the two agree closely, and a gallery keeps the precision that made it.
    exact = oneshot.Predictor(load_model(Path("pretrained")).with_int8(False))
    oneshot.GalleryFile("exact.gallery").add(exact, "photos")
    kept = hpo("classify", "pretrained", "--support", "exact.gallery", *queries, "--json").json
    assert kept != answers
    for shift, label in ((-0.01, kept[0]["label"]), (0.01, "")):
        threshold = "--threshold", kept[0]["score"] + shift
        hpo("onnx", "pretrained", "--support", "photos", "-o", "model.onnx", *threshold)
        session = onnxruntime.InferenceSession("model.onnx")
        labels, found = session.run(["labels", "probabilities"], {"images": canvases(queries, 168)})
        assert labels[0] == label and (found == 0.25).all()


def test_offline_a_new_study_says_so_and_goes_on_with_the_papers_network(
    photographs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_photographs(tmp_path / "photos", photographs, 10, 3)
    short = "--trials", 1, "--device", "cpu", *sets("search.epochs=1", "search.finalists=0")
    ended = offline(tmp_path, "launch", "--images", "photos", *short)
    assert "Winner: trial 0" in ended.stdout, ended.stderr
    assert "cannot be downloaded" in ended.stderr and f"{SMALL}.safetensors" in ended.stderr


def test_weights_that_are_not_the_pinned_ones_are_refused(tmp_path):
    (tmp_path / "encoders").mkdir()
    (tmp_path / "encoders" / f"{SMALL}.safetensors").write_bytes(b"something else")
    with pytest.raises(oneshot.InputError, match="not the weights of"):
        encoder_weights._obtained(SMALL, tmp_path)


def test_the_study_follows_from_the_images_and_from_what_is_asked(photographs, data, tmp_path):
    photos = write_photographs(tmp_path / "photos", photographs, 10, 2)
    signs = write_alphabets(tmp_path / "signs", data, ["Keble"], range(2))
    for images, overrides, expected in [
        (photos, {}, "encoders"),
        (signs, {}, "drawings"),
        (signs, {"space.encoder.name": "resnet50"}, "encoders"),
        (photos, {"space.fc.width.high": 2048}, "images"),
    ]:
        assert for_images(images, overrides, None)[0] == expected
        spec = load_study(expected, overrides, images)
        assert for_images(photos, {}, spec)[0] == expected
        assert spec.baseline == spec.space.active(spec.baseline)
