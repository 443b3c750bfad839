"""The public Python calls, as `benchmarks.commands` times them: each as a whole program.

python -m benchmarks.calls CALL SCALE
"""

import sys
from pathlib import Path

import hpo
import oneshot
from benchmarks.floors import SAMPLED, TRIALS, curve, pictures


def optimize(scale: int) -> None:
    hpo.optimize(curve, trials=TRIALS * scale, seed=0, runs="called")


def sampler(scale: int) -> None:
    import optuna

    study = optuna.create_study(sampler=hpo.Sampler(0), pruner=hpo.Pruner(0))
    study.optimize(curve, SAMPLED * scale)


def winner(_: int) -> None:
    hpo.winner("train")


def launch(_: int) -> None:
    hpo.launch(images="known", trials=1, runs="launched")


def train(_: int) -> None:
    hpo.train("encoders", "trained", images="new")


def train_alone(_: int) -> None:
    oneshot.train(Path("model/config.toml"), "alone", "new")


def evaluate(_: int) -> None:
    hpo.evaluate("pretrained", support="kept", images="new")


def embed(_: int) -> None:
    oneshot.load("pretrained").embed(pictures("new"))


def score(_: int) -> None:
    vectors = (model := oneshot.load("model")).embed(pictures("new"))
    model.score(vectors, vectors)


def compare(_: int) -> None:
    oneshot.load("pretrained").compare("a.jpg", "b.jpg")


def classify(_: int) -> None:
    oneshot.load("pretrained").gallery("kept").classify(pictures("new"), reject=True)


def add(_: int) -> None:
    oneshot.GalleryFile("added").add(oneshot.load("pretrained"), "known")


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
