"""A program written against format 2. It uses every Python name and JSON key of its docs."""

import dataclasses
import io
import json
import runpy
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import optuna
import PIL.Image

import hpo
import oneshot

MODEL = "exported/sqlite-encoders"
A, B = "photos/class00/0.png", "photos/class01/1.png"


def printed(*arguments):
    sys.argv = ["hpo", *arguments, "--json"]
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        runpy.run_module("hpo", run_name="__main__")
    return json.loads(output.getvalue())


def pick(document, keys):
    return {key: document[key] for key in keys.split()}


def objective(trial):
    x = trial.suggest_float("x", -5, 5) + trial.suggest_int("n", 0, 2)
    trial.suggest_categorical("kind", ["a", "b"])
    trial.set_user_attr("seen", [trial.number, trial.seed, sorted(trial.distributions)])
    assert trial.user_attrs["seen"] and trial.params["kind"] and trial.datetime_start
    assert trial.study.study_name == "own"
    if trial.checkpoint:
        assert (trial.checkpoint / "step").read_text() == str(trial.step)
    for step in range(trial.step + 1, 5):
        trial.report(x * x + 1 / step, step, lambda to, n=step: (to / "step").write_text(str(n)))
        if trial.should_prune():
            raise optuna.TrialPruned()
    return x * x


def studies():
    place = {"storage": "sqlite:///python.db", "runs": "python-runs"}
    machine = {"workers": 1, "threads": 1, "devices": ["cpu"], "seed": 3, "timeout": 600}
    limits = {"trials": 4, "budget": 100, "trial_timeout": 60, "steps": 4}
    result = hpo.optimize(
        objective, direction="minimize", settings={}, name="own", **limits, **machine, **place
    )
    assert isinstance(result, hpo.Result) and result.study.best_trial.number == result.trial
    assert (result.params, result.value) == (result.study.best_params, result.study.best_value)

    short = {"search.epochs": 1, "search.finalists": 0, "space.conv*.filters": 8}
    own = {"images": "drawings", "labels": "folders", "data": None}
    launched = hpo.launch(
        trials=1, settings=short, encoder="none", name="net", model="net", **own, **machine, **place
    )
    assert isinstance(launched, hpo.Winner) and launched == hpo.winner("net", **place)
    assert launched.value == launched.validation_error
    Path("best.toml").write_text(launched.config)
    how = {"seed": 1, "device": "cpu", "threads": 1, "runs": "python-runs"}
    summary = hpo.train("best.toml", "again", settings={"training.epochs": 1}, **how, **own)
    assert 0 <= summary["validation_error"] <= 1

    status = printed("status", "--name", "finished", "--runs", "sqlite")
    kinds = "target complete pruned failed running paused waiting finished lost"
    best = "number value ci95 default_value confirmed params why validation_error default_error"
    winner = hpo.winner("finished", runs="sqlite")
    return {
        "summary": pick(summary, "best_epoch stop"),
        "winner": {key: value for key, value in vars(winner).items() if key != "config"},
        "status": pick(status, "name done metric direction compute workers"),
        "trials": pick(status["trials"], kinds),
        "steps": pick(status["steps"], "taken budget"),
        "best": pick(status["best"], best),
    }


def answers():
    model = oneshot.load(MODEL, device="cpu")
    assert isinstance(model, oneshot.Predictor)
    vectors = model.embed([A, PIL.Image.open(B), np.asarray(PIL.Image.open(B))])
    comparison = model.compare(A, B, false_accepts=None)
    gallery = model.gallery({"first": A, "second": [B]})
    (answer,) = gallery.classify(["photos/class01/2.png"], top=2, reject=True)
    assert isinstance(comparison, oneshot.Comparison) and isinstance(gallery, oneshot.Gallery)
    assert isinstance(answer, oneshot.Answer) and isinstance(
        answer.candidates[0], oneshot.Candidate
    )

    kept = oneshot.GalleryFile("kept.gallery")
    changes = [kept.add(model, {"first": A, "second": B}), kept.remove("first"), kept.counts()]
    changes.append(kept.reindex(other := oneshot.load("exported/sqlite-finished")))
    (classified,) = printed("classify", MODEL, "--support", "own.gallery", A)
    return {
        "embed": vectors.tolist(),
        "score": model.score(vectors, vectors).tolist(),
        "compare": [comparison.probability, comparison.same],
        "answer": dataclasses.astuple(answer),
        "classify": [each.label for each in model.classify([A, B], "photos", false_accepts=0.2)],
        "gallery": [*changes, other.gallery("kept.gallery").classify(B)[0].label],
        "classified": pick(classified, "image label probability candidates"),
        "compared": pick(printed("compare", MODEL, A, B), "probability same"),
        "listed": pick(printed("gallery", "list", "own.gallery"), "classes images labels"),
    }


def tests():
    images = hpo.evaluate(MODEL, images="photos", labels="auto", device="cpu", data=None)
    tested = json.loads(Path(MODEL, "split.json").read_text())["test"]
    support = {label: f"photos/{label}/0.png" for label in tested[:2]}
    oneshot.GalleryFile("job.gallery").add(oneshot.load(MODEL), support)
    job = hpo.evaluate(MODEL, images="photos", support="job.gallery", false_accepts=None)
    first, second = (f"photos/{label}" for label in tested[:2])
    rows = f"{first}/0.png,{first}/1.png,same\n{first}/0.png,{second}/1.png,different\n"
    Path("pairs.csv").write_text(rows)
    pairs = hpo.evaluate(MODEL, pairs="pairs.csv", report="pairs.html")
    assert Path("pairs.html").exists()
    Path("drawings", "notes.doc").write_text("no picture")
    Path("drawings", "class00", "cut.png").write_text("no picture")
    Path("drawings", "class01", "twin.png").write_bytes(Path("drawings/class01/0.png").read_bytes())
    verification = "accuracy ci95 task calibration_error equal_error_rate auc true_accepts"
    return {
        "one_shot": pick(images["one_shot"], "accuracy ci95 task classes images left_out"),
        "verification": [pick(each["verification"], verification) for each in (images, pairs)],
        "top_1": pick(job["top_1"], "accuracy classes confusions images left_out of_all_images"),
        "job": pick(job, "top_5 known_accepted unknown_rejected"),
        "check": pick(printed("check", "drawings"), "classes images skipped warnings labels split"),
    }


if __name__ == "__main__":
    assert hpo.InputError is oneshot.InputError and issubclass(hpo.StudyError, Exception)
    json.dump(studies() | answers() | tests(), sys.stdout)
