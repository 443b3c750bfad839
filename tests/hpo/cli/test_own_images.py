"""From a folder of images to an answer."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import PIL.ImageOps
import pytest

import oneshot
from tests.drawings import alphabet
from tests.studies import sets

SHORT = "--trials", 1, "--device", "cpu", *sets("search.finalists=0", "search.rungs=[1]")
SHORT += (*sets("conv1.filters=16", "conv2.filters=32"),)
MANUAL = Path(__file__).parents[3] / "docs" / "models.md"


def test_light_on_dark_drawings_in_four_commands(hpo, data, tmp_path):
    def save(picture, path):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        PIL.ImageOps.invert(picture).resize((150, 150)).save(tmp_path / path)

    # The intervals are over test classes: with 18 they span 20 points and may overlap by chance.
    names = "Angelic", "Keble", "Oriya", "Tibetan", "Malayalam", "Glagolitic", "Kannada", "Manipuri"
    for name in names:
        for character, pictures in alphabet(data, name).items():
            label = f"{name} {character[-2:]} ✓"
            for drawer, picture in enumerate(pictures[:8]):
                save(picture, f"signs/{label}/{drawer}.JPG")
            if name == "Manipuri":
                save(pictures[8], query := f"queries/{label}.jpg")
    launched = hpo(
        "launch",
        "images",
        "--images",
        "signs",
        *SHORT,
        *sets("search.epochs=12", "batch.mirrors=false"),
    )
    assert "Found 2,456 images of 307 classes" in launched.err and "as drawings" in launched.err
    hpo("export", "--images", "signs", "--model", "model")
    scores = hpo("evaluate", "model", "--images", "signs", "--json").json
    assert scores["one_shot"]["ci95"][0] > scores["nearest_neighbour"]["ci95"][1]
    answers = hpo("classify", "model", "--support", "signs", "queries", "--top", 2, "--json").json
    assert [len(each["candidates"]) for each in answers] == [2] * 40
    assert sum(each["label"] == Path(each["image"]).stem for each in answers) >= 32
    assert hpo("compare", "model", query, query, "--json").json["same"]


def test_a_space_that_wants_more_classes_than_there_are_is_refused_at_once(hpo, data, tmp_path):
    for character, pictures in alphabet(data, "Keble").items():
        (folder := tmp_path / "signs" / character).mkdir(parents=True)
        for drawer, picture in enumerate(pictures[:4]):
            picture.save(folder / f"{drawer}.png")
    flags = "--images", "signs", "--set", "space.batch.classes = { low = 8, high = 32 }"
    assert "batch.classes reaches 32" in hpo("launch", "omniglot", *flags, status=2).err
    assert "holds no study" in hpo("status", status=2).err


def test_photographs_in_a_zip_train_in_colour(hpo, photographs):
    short = *SHORT, *sets("search.epochs=32", "image.size=16")
    launched = hpo("launch", "images", "--images", photographs, *short)
    assert "as photographs" in launched.err
    hpo("export", "--images", photographs, "--model", "model")
    scores = hpo("evaluate", "model", "--images", photographs, "--json").json
    assert scores["one_shot"]["accuracy"] > scores["nearest_neighbour"]["accuracy"] + 0.03
    with zipfile.ZipFile(photographs) as archive:
        picture = PIL.Image.open(archive.open("cifar100/apple/apple_s_000022.png")).convert("RGB")
    colour, grey = oneshot.load("model").embed([picture, picture.convert("L")])
    assert not np.allclose(colour, grey, atol=0.1)


def test_the_manuals_onnx_example_gives_the_models_scores_without_torch(
    hpo, data, omniglot_model, tmp_path
):
    pictures = alphabet(data, "Tibetan")
    files = {"query": ("character01", 0), "a": ("character01", 1), "b": ("character02", 1)}
    for name, (character, drawer) in files.items():
        pictures[character][drawer].save(tmp_path / f"{name}.png")
    hpo("onnx", omniglot_model, "-o", "model.onnx")
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (example,) = [block for block in blocks if "onnxruntime" in block]
    script = f"import sys; sys.modules['torch'] = None\n{example}"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    model = oneshot.load(omniglot_model)
    expected = [model.compare("query.png", f"{name}.png").probability for name in "ab"]
    assert [float(each) for each in printed.split()] == pytest.approx(expected, abs=1e-3)
