"""A study's exported winner beside its priors' centre, retrained for the same compute.

python -m benchmarks.winner best.toml

The seeds are ones that the search never saw. Validation decides; the tests are only reported.
The models are kept in `--output`, so the same command again goes on where it stopped.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import typer

from benchmarks.figures import percent, print_table
from hpo.cli import options
from hpo.learners.siamese.configs import TrialConfigs
from hpo.learners.siamese.study_file import load_config, load_study
from hpo.runtime.machine.threads import usable_cores
from hpo.study.overrides import parse_overrides
from oneshot.config.formats import config_text, digest
from oneshot.config.schema import Config
from oneshot.evaluation.suites import on_its_data
from oneshot.inference.formats import load_model

FIRST_SEED = 1001  # a search's own seeds are hashes
COLUMNS = ("Validation error", "lake_400", "wide", "verification", "mnist")


def trained(config: Config, output: Path, data: Path | None) -> Path:
    """The folder of the model that `hpo train` makes of `config`, on one core."""
    folder = output / digest(config, "")
    if not folder.exists():
        file = folder.with_suffix(".toml")
        file.write_text(config_text(config), encoding="utf-8")
        flags = ["-o", str(folder), "--threads", "1", "--runs", str(output)]
        flags += ["--data", str(data)] if data else []
        subprocess.run([sys.executable, "-m", "hpo", "train", str(file), *flags], check=True)
    return folder


def scores(folder: Path, data: Path | None) -> tuple[float, ...]:
    model = load_model(folder)
    tests = on_its_data(model, data).scores
    assert model.summary
    row = model.summary.validation_error, *(tests[name].accuracy for name in COLUMNS[1:])
    print(f"{folder}: {np.round(row, 4)}, {model.summary.cost:.3g} MACs × images", flush=True)
    return row


def main(
    winner: Path,
    study: str = "omniglot",
    seeds: int = 3,
    output: Path = Path("hpo-runs/winner"),
    settings: options.Settings = None,
    data: options.Data = None,
) -> None:
    output.mkdir(parents=True, exist_ok=True)
    changes = parse_overrides(settings or [])
    spec = load_study(study)
    configs = [
        config.replace(changes | {"training.seed": FIRST_SEED + seed})
        for config in (load_config(winner), TrialConfigs(spec).retraining(spec.starts[-1], 0))
        for seed in range(seeds)
    ]
    with ThreadPoolExecutor(usable_cores()) as pool:
        folders = list(pool.map(lambda config: trained(config, output, data), configs))
    ours, centre = np.array([scores(each, data) for each in folders]).reshape(2, seeds, -1)
    rows = {"winner": ours, "centre": centre, "winner less centre": ours - centre}
    print_table(("%", *COLUMNS), [(name, *map(percent, each.T)) for name, each in rows.items()])


if __name__ == "__main__":
    typer.run(main)
