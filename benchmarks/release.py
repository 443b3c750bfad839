"""This version beside an earlier commit, in one run: an old study's course, speed and accuracy.

python -m benchmarks.release [COMMIT] [--seeds 6]
"""

import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import Annotated

import optuna
import psutil
import typer
from optuna.trial import FrozenTrial

from benchmarks.figures import mean_and_margin, percent, print_table

LAST_RELEASE = "9a91f4c"
ROOT = Path(__file__).parents[1]


def unpack(commit: str, folder: Path) -> dict[str, str]:
    """The environment in which `python -m hpo` is that commit, outside the repository."""
    command = ["git", "archive", "-o", str(folder / "tar"), commit, "hpo", "model", "studies"]
    subprocess.run(command, cwd=ROOT, check=True)
    with tarfile.open(folder / "tar") as archive:
        archive.extractall(folder, filter="data")
    (folder / "studies").rename(folder / "hpo" / "studies")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(folder / "model")])}


def extended(release: dict[str, str], environment: dict[str, str]) -> list[FrozenTrial]:
    """The trials and finalists' runs of a study that the release began, and `environment` ends."""
    with TemporaryDirectory() as runs:
        url = f"sqlite:///{runs}/studies.db"
        command = [sys.executable, "-m", "hpo", "launch", "demo", "--workers", "1", "--seed", "1"]
        for version, trials in ((release, "1"), (environment, "30")):
            flags = ["--storage", url, "--runs", runs, "--trials", trials]
            subprocess.run(command + flags, env=version, cwd=runs, check=True, capture_output=True)
        names = "demo", "demo.finalists"
        return [t for name in names for t in optuna.load_study(study_name=name, storage=url).trials]


def _training(epochs: int, seed: int = 0) -> list[str]:
    flags = f"-o model --threads 1 --device cpu --seed {seed} --set training.epochs={epochs}"
    return [sys.executable, "-m", "hpo", "train", "omniglot", *flags.split()]


def validation_error(environment: dict[str, str], epochs: int, seed: int) -> float:
    """After the last epoch. The saved model's is no match: only this version's is of all poses."""
    with TemporaryDirectory() as folder:
        ended = subprocess.run(
            _training(epochs, seed), env=environment, cwd=folder, check=True, capture_output=True
        )
    pattern = rf"^epoch {epochs}/{epochs}: validation error ([\d.]+)%"
    return float(re.findall(pattern, ended.stderr.decode(), re.MULTILINE)[0]) / 100


def cpu_seconds(environments: Sequence[dict[str, str]], epochs: int) -> list[float]:
    """What each version spends on the same epochs of the `omniglot` default, after its first.

    They take turns on one core, so whatever else slows the machine slows them alike.
    """

    def train(environment: dict[str, str]) -> float:
        command = _training(epochs)
        with (
            TemporaryDirectory() as folder,
            psutil.Popen(command, env=environment, cwd=folder, stdout=PIPE, stderr=PIPE) as process,
        ):
            process.cpu_affinity(process.cpu_affinity()[:1])
            lines = (line for line in process.stderr if line.startswith(b"epoch"))
            spent = [sum(process.cpu_times()[:2]) for _ in lines]
        return float(spent[-1] - spent[0])

    with ThreadPoolExecutor() as pool:
        return list(pool.map(train, environments))


def print_course(versions: Sequence[dict[str, str]]) -> None:
    """With no C compiler in reach, since the kernels round differently from torch."""
    theirs, ours = (
        [
            (t.params, t.state, t.value, t.intermediate_values, t.user_attrs["seed"])
            for t in extended(versions[0], environment | {"PATH": os.devnull})
        ]
        for environment in versions
    )
    same = sum(a == b for a, b in zip(theirs, ours, strict=False))
    print(f"demo --seed 1: {same} of {len(theirs)} runs are the same, among {len(ours)} here.")


def main(
    commit: Annotated[str, typer.Argument()] = LAST_RELEASE,
    rounds: Annotated[int, typer.Option(help="Of timing.")] = 4,
    seeds: Annotated[int, typer.Option(help="On which to compare validation errors.")] = 0,
    epochs: int = 24,
) -> None:
    with TemporaryDirectory() as folder:
        versions = unpack(commit, Path(folder)), dict(os.environ)
        print_course(versions)
        if seconds := [cpu_seconds(versions, epochs) for _ in range(rounds)]:
            cells = [[f"{each:.2f}" for each in row] for row in seconds]
            print_table((f"{commit}, s", "This version, s"), cells)
            ratio, margin = mean_and_margin([a / b for a, b in seconds])
            print(f"This version trains {ratio:.3f} ± {margin:.3f} times as fast.")
        if errors := [[validation_error(v, epochs, n) for v in versions] for n in range(seeds)]:
            cells = [[percent([each]) for each in row] for row in errors]
            print_table((f"{commit}, validation error, %", "This version"), cells)
            print(f"This version's error is higher by {percent([b - a for a, b in errors])}.")


if __name__ == "__main__":
    typer.run(main)
