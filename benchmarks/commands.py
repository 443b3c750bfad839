"""Each command's and call's time and peak memory beside its floor's, on two sizes of input."""

import os
import shlex
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import typer

from benchmarks.dashboard import OBJECTIVE
from benchmarks.figures import print_table

ROOT = Path(__file__).parents[1]
HPO, FLOOR = "-m hpo", "-m benchmarks.floors"
PAIR = "a.jpg b.jpg"
JOBS = {  # ours, the floor, and whether the input's size matters
    "--help": (f"{HPO} --help", "-c 'import optuna'", False),
    "import": ("-c 'import hpo; hpo.optimize'", "-c 'import optuna'", False),
    "status": (f"{HPO} status", f"{FLOOR} status", True),
    "export": (f"{HPO} export --csv ours.csv", f"{FLOOR} export", True),
    "report": (f"{HPO} report", f"{FLOOR} report", True),
    "dashboard": (f"{FLOOR} page ours", f"{FLOOR} page", True),
    "copy": (f"{HPO} copy sqlite:///copy.db", f"{FLOOR} copy", True),
    "delete": (f"{HPO} delete --storage sqlite:///copy.db --yes", f"{FLOOR} delete", True),
    "compare": (f"{HPO} compare pretrained {PAIR}", f"{FLOOR} embed {PAIR}", False),
    "onnx": (f"{HPO} onnx pretrained -o ours.onnx", f"{FLOOR} onnx", False),
    "gallery": (f"{HPO} gallery add kept known --model pretrained", f"{FLOOR} embed known", True),
    "classify": (
        f"{HPO} classify pretrained --support kept new --reject",
        f"{FLOOR} embed new",
        True,
    ),
    "evaluate": (
        f"{HPO} evaluate pretrained --support kept --images new",
        f"{FLOOR} embed new",
        True,
    ),
    "launch": (f"{HPO} launch --images known --trials 1 --runs own", f"{FLOOR} embed known", True),
    "train": (f"{HPO} train encoders --images new -o model", f"{FLOOR} embed new", True),
}
CALLS = {  # each one's function in `benchmarks.calls`, and its floor
    "hpo.optimize": ("optimize", "optimize SCALE"),
    "hpo.Sampler, Pruner": ("sampler", "sampler SCALE"),
    "hpo.winner": ("winner", "winner"),
    "hpo.launch": ("launch", "embed known"),
    "hpo.train": ("train", "embed new"),
    "hpo.evaluate": ("evaluate", "embed new"),
    "oneshot.train": ("train_alone", "embed new"),
    "Predictor.embed": ("embed", "embed new"),
    "Predictor.score": ("score", "embed new"),
    "Predictor.compare": ("compare", f"embed {PAIR}"),
    "Gallery.classify": ("classify", "embed new"),
    "GalleryFile.add": ("add", "embed known"),
}
JOBS |= {
    name: (f"-m benchmarks.calls {call} SCALE", f"{FLOOR} {floor}", PAIR not in floor)
    for name, (call, floor) in CALLS.items()
}


# A process starts with its parent's peak memory, so a small one stands between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


def measured(arguments: str) -> tuple[float, float]:
    """A Python process's seconds, and the peak megabytes of the largest process in its tree."""
    command = [sys.executable, "-c", METER, sys.executable, *shlex.split(arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    if ended.returncode:
        raise SystemExit(f"{arguments} failed:\n{ended.stderr}")
    seconds, megabytes = map(float, ended.stdout.split())
    return seconds, megabytes


def prepare(scale: int) -> None:
    """100 trials, and 24 known and 24 new photographs, times `scale`."""
    Path("train.py").write_text(OBJECTIVE)
    rules = "--set search.sampler=random --set search.pruner=halving"
    measured(
        f"{HPO} launch train.py:objective --steps 16 --trials {100 * scale} --workers 1 {rules}"
    )
    archive = zipfile.ZipFile(Path(os.environ["HPO_DATA"], "photos/grocery.zip"))
    classes: dict[str, list[str]] = {}
    for name in (each for each in archive.namelist() if each.endswith(".jpg")):
        classes.setdefault(Path(name).parent.name, []).append(name)
    each = 2 if scale == 1 else 4
    for label, names in list(classes.items())[: 24 * scale // each]:
        for number, name in enumerate(names[: 2 * each]):
            (folder := Path("new" if number % 2 else "known", label)).mkdir(
                parents=True, exist_ok=True
            )
            (folder / f"{number}.jpg").write_bytes(archive.read(name))
    for file, name in zip(PAIR.split(), names, strict=False):
        Path(file).write_bytes(archive.read(name))


def rows(only: list[str]) -> Iterator[list[str]]:
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            prepare(scale)
            for name, (ours, floor, grows) in JOBS.items():
                if (grows or scale == 1) and (not only or name in only):
                    os.environ["XDG_CACHE_HOME"] = f"{folder}/cache/{name}"  # none has features
                    jobs = (each.replace("SCALE", str(scale)) for each in (ours, floor))
                    (a, memory), (b, least) = map(measured, jobs)
                    times = (f"{each:.2f}" for each in (a, b, a / b))
                    yield [name, f"×{scale}", *times, f"{memory:.0f}", f"{least:.0f}"]


def main(only: list[str] | None = None) -> None:
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    header = "Command", "Input", "Seconds", "Floor's", "Ratio", "MB", "Floor's"
    print_table(header, rows(only or []))


if __name__ == "__main__":
    typer.run(main)
