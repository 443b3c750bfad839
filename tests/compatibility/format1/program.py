"""A user's program, written against format 1. It uses every public Python name."""

import dataclasses
import json
import pickle
import sys

import numpy as np
import PIL.Image

import hpo
import oneshot
from hpo import InputError, StudyError, Winner, launch, winner
from oneshot import Answer, Candidate, Comparison, Gallery, Predictor, load

found = {}

launched = launch(
    "study.toml",
    trials=2,
    timeout=600,
    workers=1,
    devices=["cpu"],
    seed=3,
    settings={"search.finalists": 0, "search.epochs": 2},
    images=None,
    name="from-python",
    storage="sqlite:///python.db",
    runs="python-runs",
    data=None,
    model="from-python",
)
assert isinstance(launched, Winner)
assert launched == winner("from-python", storage="sqlite:///python.db", runs="python-runs")
assert load("from-python").embed(np.eye(20)).shape[0] == 1

stored = hpo.winner("finished", runs="sqlite")
found["winner"] = {key: value for key, value in vars(stored).items() if key != "config"}
assert "[conv1]" in stored.config

model = oneshot.load("models/drawings", device="cpu")
assert isinstance(model, Predictor)
a, b = "drawings/class00/0.png", "drawings/class01/0.png"
found["embed"] = model.embed([a, PIL.Image.open(b), np.asarray(PIL.Image.open(b))]).tolist()
comparison = model.compare(a, b)
gallery = model.gallery({"first": a, "second": [b]})
(answer,) = gallery.classify(["drawings/class01/1.png"], top=2, reject=False)
assert isinstance(comparison, Comparison) and isinstance(gallery, Gallery)
assert isinstance(answer, Answer) and isinstance(answer.candidates[0], Candidate)
found["compare"] = [comparison.probability, comparison.same]
found["gallery"] = [gallery.labels, answer.label, answer.probability]
found["classify"] = [
    dataclasses.astuple(each)
    for each in model.classify(queries=[a, b], support="drawings", top=2, reject=True)
]

values = Winner, Answer, Candidate, Comparison
found["fields"] = {kind.__name__: [f.name for f in dataclasses.fields(kind)] for kind in values}
for module, kind in zip(("hpo.api", *["oneshot.prediction"] * 3), values, strict=True):
    assert pickle.loads(f"c{module}\n{kind.__name__}\n.".encode()) is kind

assert InputError is oneshot.InputError and not issubclass(StudyError, InputError)
for mistake in (lambda: load("nowhere"), lambda: winner("nothing", runs="sqlite")):
    try:
        mistake()
    except InputError:
        continue
    sys.exit("A mistake was not refused.")

json.dump(found, sys.stdout)
