"""Made `stored.zip` and `expected.json`, run from a clone of commit 9a91f4c as

    python -m tests.compatibility.format1.make

It needs that release, and its output is never made again: it stands for what users have.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
import zipfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import optuna
import PIL.Image
import typer
from hpo.storage.address import parse_address
from hpo.storage.catalogue import read_ledger, study_names
from hpo.study_file import built_in_studies, load_config, load_study

from benchmarks.service.postgres import running_postgres
from hpo.cli import app
from hpo.storage.database import Database

HERE = Path(__file__).parent.resolve()
STUDY_FILE = """format = 1
recipe = "fast"
data.source = "glyphs"
image.size = 16
batch = { classes = 8, drawers = 2, per_epoch = 10 }
conv1.filters = 4
conv2.filters = 4
conv3.filters = 8
conv4.filters = 8
fc = { width = 16, learning_rate = 1e-4 }
training = { epochs = 12, precision = "float32" }
validation = { every = 2, drawers = 3 }

[search]
trials = 8
epochs = 6
rungs = [1, 2]
finalists = 2
equal_cost = true

[space]
"conv*.learning_rate" = { low = 1e-3, high = 0.1, spacing = "log", spread = 0.2 }
"fc.learning_rate" = { low = 1e-4, high = 0.1, spacing = "log", prior = 0.05, spread = 0.1 }
"head.learning_rate" = { choices = [0.05, 0.02, 1e9] }
"conv3.filters" = { low = 4, high = 12, step = 4, prior = 12, spread = 0.3 }
"conv4.filters" = { same_as = "conv3.filters" }
"network.pooling" = { choices = ["max", "average"] }
"network.depth" = { low = 0, high = 1 }
"""
TINY = ["space.conv*.filters=8", "space.fc.width=16", "training.precision=float32"]
TINY_CONFIG = [f"conv{n}.filters=8" for n in range(1, 5)] + ["fc.width=16"]
TINY_CONFIG += ["training.precision=float32"]


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


LAUNCHES = {
    "finished": ["study.toml"],
    "interrupted": ["demo", "--trials", "4", *sets(*TINY, "search.finalists=1", "search.keep=1")],
    "own": ["--images", "drawings", "--trials", "2", *sets(*TINY, "search.epochs=2")],
}
TRAINING = ["train", "demo", "-o", "resumed", "--runs", "sqlite", "--threads", "1"]
TRAINING += sets(*TINY_CONFIG)


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "hpo", *arguments], text=True, **options)


def hpo(*arguments):
    process = start(*arguments, stdout=subprocess.PIPE)
    printed = process.communicate()[0]
    assert process.returncode == 0, arguments
    return printed


def until(condition):
    while not (found := condition()):
        time.sleep(0.01)
    return found


def write_images():
    generator = np.random.default_rng(0)
    for number in range(16):
        blocks, colours = generator.integers(2, 24, (4, 2)), generator.integers(0, 256, (3, 3, 3))
        for variant in range(4):
            drawing = np.full((32, 32), 255, np.uint8)
            for y, x in blocks + generator.integers(-2, 3, (4, 2)):
                drawing[y : y + 6, x : x + 6] = 0
            noisy = (colours + generator.integers(-60, 61, colours.shape)).clip(0, 255)
            photograph = PIL.Image.fromarray(noisy.astype(np.uint8)).resize((12, 12))
            for kind, image in ("drawings", PIL.Image.fromarray(drawing)), ("photos", photograph):
                (folder := Path(kind, f"class{number:02}")).mkdir(parents=True, exist_ok=True)
                image.save(folder / f"{variant}.png")


def interrupt(launcher, storage):
    """Kill its worker during the first trial, and press Ctrl-C during a later one."""
    with closing(Database(parse_address(storage), 30)) as database:
        until(lambda: "interrupted" in study_names(database))
        ledger = read_ledger(database, "interrupted")
        until(lambda: any(trial.epochs >= 2 for trial in ledger.agenda().trials))
        os.kill(next(iter(ledger.workers())).pid, signal.SIGKILL)
        until(lambda: len(ledger.agenda().finished) >= 1)
        until(lambda: any(t.open and 4 <= t.epochs < 12 for t in ledger.agenda().trials))
        os.kill(next(iter(ledger.workers())).pid, signal.SIGTERM)
        launcher.send_signal(signal.SIGINT)
        assert launcher.wait() == 130


def optuna_view(name, storage):
    study = optuna.load_study(study_name=name, storage=storage)
    trials = [
        [t.state.name, t.value, t.params, list(t.intermediate_values.items()), t.user_attrs]
        for t in study.trials
    ]
    return {"user_attrs": study.user_attrs, "trials": trials}


def make_studies(runs, storage, names):
    found = {}
    for name in names:
        place = ["--name", name, "--runs", runs, "--storage", storage]
        launcher = start("launch", *LAUNCHES[name], "--workers", "1", *place)
        if name == "interrupted":
            interrupt(launcher, storage)
        else:
            assert launcher.wait() == 0
            own = ["--images", "drawings"] if name == "own" else []
            hpo("export", *place, *own, "--model", f"exported/{runs}-{name}")
        hpo("export", *place, "--csv", "trials.csv")
        with Path("trials.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        plain = storage.replace("postgresql:", "postgresql+psycopg:")
        found[name] = {
            "launch": LAUNCHES[name],
            "status": json.loads(hpo("status", *place, "--json")),
            "config": tomllib.loads(hpo("export", *place)),
            "csv": rows,
            "optuna": [optuna_view(each, plain) for each in (name, f"{name}.finalists")],
        }
    return found


def make_models():
    found = {}
    for kind, images in ("drawings", "drawings"), ("photographs", "photos"):
        model, short = f"models/{kind}", sets(*TINY_CONFIG, "training.epochs=4")
        short += sets(f"image.kind={kind}", f"network.depth={int(kind == 'photographs')}")
        hpo("train", "images", "--images", images, "-o", model, "--threads", "1", *short)
        a, b = f"{images}/class00/0.png", f"{images}/class01/1.png"
        for command in (
            ["evaluate", model, "--images", images],
            ["classify", model, "--support", images, a, b],
            ["compare", model, a, b],
        ):
            found[" ".join(command)] = json.loads(hpo(*command, "--json"))
    command = ["evaluate", "exported/sqlite-finished"]
    return found | {" ".join(command): json.loads(hpo(*command, "--json"))}


def flags():
    return {
        name: [
            {"names": p.opts, "variable": p.envvar, "required": p.required, "many": p.multiple}
            for p in command.params
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def main():
    with TemporaryDirectory() as folder, chdir(folder), running_postgres() as server:
        write_images()
        Path("study.toml").write_text(STUDY_FILE)
        url = server.new_database()
        expected = {
            "sqlite": make_studies("sqlite", "sqlite:///sqlite/studies.db", LAUNCHES),
            "postgresql": make_studies("postgresql", url, ["finished", "interrupted"]),
            "commands": make_models(),
            "flags": flags(),
            "all": json.loads(hpo("status", "--all", "--json", "--runs", "sqlite")),
            "reproduce": json.loads(hpo("reproduce", "--budget", "0", "--json")),
            "training": TRAINING,
        }
        subprocess.run(["pg_dump", "-O", "-f", "postgresql/dump.sql", url], check=True)
        hpo("export", "--name", "finished", "--runs", "sqlite", "-o", "config.toml")
        Path("short.toml").write_text("fc.width = 32\n")
        for name, text in built_in_studies().items():
            Path(f"saved-{name}.toml").write_text(text)
        expected["configs"] = {f: load_config(f).flat() for f in ("config.toml", "short.toml")}
        expected["study_files"] = {
            file.name: load_study(file)._flat()
            for file in (Path("study.toml"), *sorted(Path().glob("saved-*")))
        }
        training = start(*TRAINING)
        until(lambda: list(Path("sqlite/training").glob("*.safetensors")))
        training.send_signal(signal.SIGINT)
        assert training.wait() == 130

        with zipfile.ZipFile(HERE / "stored.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(Path().rglob("*")):
                if file.is_file() and file.suffix not in (".log", ".lock", ".csv"):
                    archive.write(file)
        shutil.copy(HERE / "program.py", ".")
        expected["program"] = json.loads(subprocess.check_output([sys.executable, "program.py"]))
    (HERE / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
