"""Made `stored.zip` and `expected.json`, run from a clone of commit 2b644e1 as

    python -m tests.compatibility.format2.make

It needs that release, and its output is never made again: it stands for what users have.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna
import typer

from benchmarks.service.postgres import running_postgres
from hpo.cli import app
from hpo.learners.siamese.study_file import built_in_studies, load_study
from tests.studies import eventually, plain, sets, stored

HERE = Path(__file__).parent.resolve()
SMALL = "mobilenetv3_small_100"
OBJECTIVE = """import time

import optuna


def objective(trial):
    rate = trial.suggest_float("rate", 1e-3, 1, log=True)
    kind = trial.suggest_categorical("kind", ["plain", "wide", None])
    width = trial.suggest_int("width", 1, 9) if kind == "wide" else 0
    trial.set_user_attr("began_at", trial.step)
    loss = float((trial.checkpoint / "loss").read_text()) if trial.checkpoint else 1.0
    for step in range(trial.step + 1, 13):
        loss = loss * (1 - rate / 4) + width / 1000
        time.sleep(0.01)
        trial.report(loss, step, save=lambda folder: (folder / "loss").write_text(repr(loss)))
        if trial.should_prune():
            raise optuna.TrialPruned()
    return loss
"""
SCRIPT = """step=$HPO_STEP
while [ "$step" -lt 8 ]; do
    step=$((step + 1))
    : >"$HPO_CHECKPOINT/$step"
    echo "hpo: {\\"step\\": $step, \\"value\\": $(($2 * step))}"
    sleep 0.02
done
"""
COMMAND = """command = ["sh", "fit.sh"]
direction = "maximize"
metric = "points"
steps = 8
search = { sampler = "gp", pruner = "ladder", finalists = 1 }
space.gain = { low = 1, high = 90 }
baseline.gain = 5
"""
TINY = sets("space.conv*.filters=4", "space.fc.width=8", "training.precision=float32")
PAUSED = ["demo", "--trials", "8", *TINY, *sets("search.finalists=1", "search.epochs=8")]
DRAWINGS = ["drawings", "--images", "drawings", "--trials", "3", *TINY, *sets("search.epochs=4")]
ENCODERS = ["--images", "photos", "--encoder", SMALL, "--trials", "3"]
ENCODERS += sets("space.encoder.layer=3", "space.encoder.tune=nothing")
LAUNCHES = {
    "finished": ["study.toml", "--trials", "10"],  # format 1 began it, with 8
    "paused": PAUSED,
    "drawings": DRAWINGS,
    "encoders": ENCODERS,
    "objective": ["train.py:objective", "--steps", "12", "--trials", "12"],
    "command": ["command.toml", "--trials", "6"],
}
INTERRUPTED = "paused", "objective"
EXPORTED = {"finished": [], "encoders": ["--images", "photos"]}


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "hpo", *arguments], text=True, **options)


def hpo(*arguments):
    process = start(*arguments, stdout=subprocess.PIPE)
    printed = process.communicate()[0]
    assert process.returncode == 0, arguments
    return printed


def optuna_view(name, storage):
    study = optuna.load_study(study_name=name, storage=plain(storage))
    trials = [
        [t.state.name, t.value, t.params, list(t.intermediate_values.items()), t.user_attrs]
        for t in study.trials
    ]
    return {"user_attrs": study.user_attrs, "trials": trials}


def take_from_format1():
    """Its images, its study file, and its finished study."""
    with zipfile.ZipFile(HERE.parent / "format1" / "stored.zip") as archive:
        wanted = "drawings/", "photos/", "study.toml", "sqlite/studies.db", "sqlite/finished-"
        archive.extractall(members=[n for n in archive.namelist() if n.startswith(wanted)])
    for name in ("interrupted", "own"):
        hpo("delete", "--yes", "--name", name, "--runs", "sqlite")


def make_study(name, runs, storage):
    place = ["--name", name, "--runs", runs, "--storage", storage]
    launcher = start("launch", *LAUNCHES[name], "--workers", "1", *place)
    if name in INTERRUPTED:
        study = stored(storage, name)
        eventually(lambda: len(study.state().paused) >= 4)
        launcher.send_signal(signal.SIGINT)
    assert launcher.wait() == (130 if name in INTERRUPTED else 0)
    if name == "objective":
        hpo("range", "rate", "--low", "1e-4", *place)
        hpo("enqueue", "rate=0.5", "kind=plain", *place)
    if name in EXPORTED:
        hpo("export", *place, *EXPORTED[name], "--model", f"exported/{runs}-{name}")
    hpo("export", *place, "--csv", "trials.csv")
    with Path("trials.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        "launch": LAUNCHES[name],
        "status": json.loads(hpo("status", *place, "--json")),
        "config": tomllib.loads(hpo("export", *place)),
        "csv": rows,
        "optuna": [optuna_view(each, storage) for each in (name, f"{name}.finalists")],
    }


def use_models():
    found, a, b = {}, "photos/class00/0.png", "photos/class01/1.png"
    for file in Path("photos").glob("class0[0-3]/[23].png"):
        (folder := Path("examples", file.parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    for model, gallery in ("exported/sqlite-encoders", "own"), ("pretrained", "pretrained"):
        hpo("gallery", "add", f"{gallery}.gallery", "examples", "--model", model)
        for command in (
            ["gallery", "list", f"{gallery}.gallery"],
            ["classify", model, "--support", f"{gallery}.gallery", a, b],
            ["compare", model, a, b],
        ):
            found[" ".join(command)] = json.loads(hpo(*command, "--json"))
    for name, images in EXPORTED.items():
        command = ["evaluate", f"exported/sqlite-{name}", *images]
        found[" ".join(command)] = json.loads(hpo(*command, "--json"))
    return found


def flags(group, prefix=""):
    found = {}
    for name, command in group.commands.items():
        found[prefix + name] = [
            {"names": p.opts, "variable": p.envvar, "required": p.required, "many": p.multiple}
            for p in command.params
        ]
        found |= flags(command, f"{name} ") if hasattr(command, "commands") else {}
    return found


def main():
    with TemporaryDirectory() as folder, chdir(folder), running_postgres() as server:
        take_from_format1()
        files = {"train.py": OBJECTIVE, "fit.sh": SCRIPT, "command.toml": COMMAND}
        files |= {f"saved-{name}.toml": text for name, text in built_in_studies().items()}
        for name, text in files.items():
            Path(name).write_text(text)
        url = server.new_database()
        expected = {
            "sqlite": {n: make_study(n, "sqlite", "sqlite:///sqlite/studies.db") for n in LAUNCHES},
            "postgresql": {n: make_study(n, "postgresql", url) for n in INTERRUPTED},
            "commands": use_models(),
            "flags": flags(typer.main.get_command(app)),
            "study_files": {f.name: load_study(f).flat() for f in sorted(Path().glob("saved-*"))},
        }
        subprocess.run(["pg_dump", "-O", "-f", "postgresql/dump.sql", url], check=True)
        with zipfile.ZipFile(HERE / "stored.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(Path().rglob("*")):
                if file.is_file() and file.suffix not in (".log", ".lock", ".csv", ".pyc"):
                    archive.write(file)
        shutil.copy(HERE / "program.py", ".")
        expected["program"] = json.loads(subprocess.check_output([sys.executable, "program.py"]))
    (HERE / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    main()
