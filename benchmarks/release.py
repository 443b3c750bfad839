"""This version beside an earlier commit, in one run: the same seeded study, and training speed.

python -m benchmarks.release [COMMIT]
"""

import os
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import optuna
import typer
from optuna.trial import FrozenTrial

from benchmarks.figures import mean_and_margin, print_table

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


def launch(environment: dict[str, str], study: str, flags: str) -> list[FrozenTrial]:
    """The study's trials and then its finalists' runs."""
    with TemporaryDirectory() as runs:
        url = f"sqlite:///{runs}/studies.db"
        command = [sys.executable, "-m", "hpo", "launch", study, "--workers", "1", *flags.split()]
        command += ["--storage", url, "--runs", runs]
        subprocess.run(command, env=environment, cwd=runs, check=True, capture_output=True)
        names = study, f"{study}.finalists"
        return [t for name in names for t in optuna.load_study(study_name=name, storage=url).trials]


def main(
    commit: Annotated[str, typer.Argument()] = LAST_RELEASE, rounds: int = 6, epochs: int = 8
) -> None:
    with TemporaryDirectory() as folder:
        versions = {commit: unpack(commit, Path(folder)), "this version": dict(os.environ)}
        theirs, ours = (
            [
                (t.params, t.state, t.value, t.intermediate_values, t.user_attrs["seed"])
                for t in launch(environment, "demo", "--seed 1")
            ]
            for environment in versions.values()
        )
        same = sum(a == b for a, b in zip(theirs, ours, strict=False))
        print(f"demo --seed 1: {same} of {len(theirs)} runs are the same, among {len(ours)} here.")
        seconds: dict[str, list[float]] = {name: [] for name in versions}
        one_trial = f"--trials 1 --set search.finalists=0 --set search.epochs={epochs}"
        for turn in range(rounds):
            for name in list(versions)[:: -1 if turn % 2 else 1]:
                (trial,) = launch(versions[name], "omniglot", one_trial)
                seconds[name].append(trial.user_attrs["seconds"])
    ratio, margin = mean_and_margin([a / b for a, b in zip(*seconds.values(), strict=True)])
    print_table(
        ("Version", f"Seconds for {epochs} epochs of the `omniglot` default (median of {rounds})"),
        [(name, f"{statistics.median(each):.2f}") for name, each in seconds.items()],
    )
    print(f"This version trains {ratio:.3f} ± {margin:.3f} times as fast.")


if __name__ == "__main__":
    typer.run(main)
