"""From files to decisions, with a model that is already trained."""

import csv
import itertools
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import PIL.Image
import pytest

import oneshot
from tests.drawings import write_alphabets

HOSTILE = "=1+1", "<b>", "../x", "'); DROP TABLE examples; --"


@pytest.fixture
def shop(hpo, data, tmp_path):
    """A support of one alphabet, and queries from it and from another."""
    write_alphabets(tmp_path / "support", data, ["Atlantean"], range(4))
    write_alphabets(tmp_path / "queries", data, ["Atlantean", "Tengwar"], [5, 6])


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_scores_the_job_that_classify_does(hpo, shop, omniglot_model):
    flags = "--support", "support", "--false-accepts", "5%"
    hpo("classify", omniglot_model, *flags, "queries", "--csv", "answers.csv", "--top", 5)
    found = hpo("evaluate", omniglot_model, *flags, "--images", "queries", "--json").json
    answers = {
        str(Path(r["image"]).parent.relative_to("queries")) + r["image"][-5:]: r
        for r in rows("answers.csv")
    }
    known = {key: row for key, row in answers.items() if key.startswith("Atlantean")}
    for test, top in (("top_1", 1), ("top_5", 5)):
        right = [k[:-5] in [r[f"candidate_{n + 1}"] for n in range(top)] for k, r in known.items()]
        assert found[test]["accuracy"] == pytest.approx(np.mean(right))
    rejected = [row["label"] == "unknown" for key, row in answers.items() if key not in known]
    assert found["unknown_rejected"]["accuracy"] == pytest.approx(np.mean(rejected))
    accepted = np.mean([row["status"] == "known" for row in known.values()])
    assert found["known_accepted"]["accuracy"] == pytest.approx(accepted)
    assert 1 - np.mean(rejected) < 0.05 < accepted
    refused = hpo("evaluate", omniglot_model, *flags, "--images", "support", status=2).err
    assert "as it is in the support (104)" in refused

    # A gallery's files are known even where another machine's embeddings of them differ.
    hpo("gallery", "add", "kept", "support", "--model", omniglot_model)
    with closing(sqlite3.connect("kept")) as database, database:
        database.execute("UPDATE examples SET embedding = (SELECT max(embedding) FROM examples)")
    refused = hpo("evaluate", omniglot_model, "--support", "kept", "--images", "support", status=2)
    assert "as it is in the support (104)" in refused.err
    assert (
        "need 9,999 classes"
        in hpo("classify", omniglot_model, *flags[:3], "0.0001", "queries", status=2).err
    )


def test_every_file_that_is_left_out_is_named(hpo, shop, omniglot_model):
    picture = PIL.Image.open("support/Atlantean/character01/0.png")
    for folder in ("support/Atlantean/character01", "queries"):
        picture.save(f"{folder}/a.pgm"), picture.save(f"{folder}/b.heic")
        Path(folder, "c.png").write_text("cut short"), Path(folder, "d.raw").write_text("")
        PIL.Image.new("L", (99, 99), 250).save(f"{folder}/e.png")
    ended = hpo("classify", omniglot_model, "--support", "support", "queries", "--csv", "a.csv")
    for name in ("c.png", "d.raw"):
        assert f"character01/{name}" in ended.err and f"queries/{name}" in ended.err
    assert "blank (1): support/Atlantean/character01/e.png" in ended.err
    status = {row["image"]: (row["label"], row["status"][:7]) for row in rows("a.csv")}
    assert (
        status["queries/a.pgm"] == status["queries/b.heic"] == ("Atlantean/character01", "uncheck")
    )
    assert [status[f"queries/{n}"][1] for n in ("c.png", "d.raw", "e.png")] == ["skipped"] * 2 + [
        "blank"
    ]
    assert not hpo("compare", omniglot_model, "queries/e.png", "queries/e.png", "--json").json[
        "same"
    ]
    with pytest.warns(UserWarning) as warned:
        oneshot.load(omniglot_model).gallery("support")
    assert sum(str(each.message).startswith("Skipped") for each in warned) == 3


def test_labels_stay_text_everywhere(hpo, shop, omniglot_model, page, tmp_path):
    lines = ["path,label"]
    for number, label in enumerate(HOSTILE, 1):
        folder = f"Atlantean/character0{number}"
        hpo("gallery", "add", "g", f"support/{folder}", "--model", omniglot_model, "--label", label)
        lines += [f'{folder}/5.png,"{label}"', f'{folder}/6.png,"{HOSTILE[number % 4]}"']
    assert hpo("gallery", "list", "g", "--json").json["labels"] == dict.fromkeys(HOSTILE, 4)
    hpo("classify", omniglot_model, "--support", "g", "queries/Atlantean", "--csv", "answers.csv")
    assert {row["label"] for row in rows("answers.csv")} == {"'=1+1", *HOSTILE[1:]}
    Path("queries/labels.csv").write_text("\n".join(lines))
    for flags in (["--support", "g"], []):
        hpo(
            "evaluate",
            omniglot_model,
            *flags,
            "--images",
            "queries/labels.csv",
            "--report",
            "r.html",
        )
        page.goto((tmp_path / "r.html").as_uri())
        text = page.inner_text("body")
        assert all(label in text for label in HOSTILE) and page.locator("td b").count() == 0
        assert "where guessing gets 25" in page.inner_text("#verdict") and "6.png" in text
        assert "known_accepted" not in text
    assert not (tmp_path.parent / "x").exists()


def test_a_stream_answers_each_path_before_the_next_is_sent(hpo, shop, omniglot_model):
    query, command = (
        "queries/Atlantean/character02/5.png",
        ["classify", omniglot_model, "--support", "support"],
    )
    (expected,) = hpo(*command, query, "--json").json
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "hpo", *command, "-"], **pipes) as process:
        answers = []
        for path in (query, "nowhere.png", f"{query}\r"):
            print(path, file=process.stdin, flush=True)
            answers.append(json.loads(process.stdout.readline()))
    assert process.returncode == 0
    assert answers[0] == answers[2] == expected and "nowhere.png" in answers[1]["error"]


def test_a_graph_with_a_support_gives_the_same_labels(hpo, shop, omniglot_model):
    Path("support/Atlantean/character01/0.png").unlink()
    flags = "--support", "support", "--reject"
    hpo("onnx", omniglot_model, *flags, "-o", "shop.onnx")
    answers = hpo("classify", omniglot_model, *flags, "queries", "--json").json
    images = np.stack([255 - np.asarray(PIL.Image.open(each["image"]))[None] for each in answers])
    session = onnxruntime.InferenceSession("shop.onnx")
    labels, chances = session.run(["labels", "probabilities"], {"images": images})
    assert (
        list(labels) == [each["label"] or "" for each in answers]
        and 0 < list(labels).count("") < 102
    )
    assert chances.max(1) == pytest.approx([each["probability"] for each in answers], abs=0.01)


def test_a_list_of_pairs_scores_as_compare_answers(hpo, shop, omniglot_model):
    files, model = (
        sorted(map(str, Path("queries").rglob("*.png")))[:41],
        oneshot.load(omniglot_model),
    )
    pairs = [(a, b, n % 2 == 0) for n, (a, b) in enumerate(itertools.pairwise(files))]
    Path("pairs.csv").write_text(
        "a,b,same\n" + "".join(f"{a},{b},{same}\n" for a, b, same in pairs)
    )
    found = hpo("evaluate", omniglot_model, "--pairs", "pairs.csv", "--json").json["verification"]
    compared = [model.compare(a, b) for a, b, _ in pairs]
    assert found["accuracy"] == pytest.approx(
        np.mean([c.same == p[2] for c, p in zip(compared, pairs, strict=True)])
    )
    assert found["auc"] > 0.8 and found["true_accepts"] == {"0.01": None, "0.001": None}
    table = model.score(model.embed(files), model.embed(files[1:]))
    assert table.diagonal() == pytest.approx([each.probability for each in compared], abs=1e-5)


def test_check_shows_what_would_be_read_and_draws_it(hpo, shop):
    shutil.copy("support/Atlantean/character01/0.png", "support/Atlantean/character02/copy.png")
    PIL.Image.open("support/Atlantean/character03/0.png").save(
        "support/Atlantean/character03/again.jpg"
    )
    found = hpo("check", "support", "--json", "--sheet", "sheet.png").json
    assert (found["classes"], found["images"]) == (26, 105)
    assert [each["reason"][:11] for each in found["skipped"]] == ["a duplicate"]
    assert any("Near-duplicates" in each and "again.jpg" in each for each in found["warnings"])
    assert PIL.Image.open("sheet.png").height > 13 * 64
    assert "does not exist" in hpo("check", "nowhere", status=2).err


def test_damaged_weights_are_refused(hpo, shop, omniglot_model):
    weights = shutil.copytree(omniglot_model, Path("model")) / "weights.safetensors"
    contents = bytearray(weights.read_bytes())
    contents[len(contents) // 2] ^= 1
    weights.write_bytes(contents)
    assert "damaged" in hpo("classify", "model", "--support", "support", "queries", status=2).err
