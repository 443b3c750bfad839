"""Searches' exported winners beside the priors' centre, retrained for the same compute.

python -m benchmarks.winner first.toml second.toml third.toml

Each winner shares a seed with one training of the centre; name a file again to give it another.
No search saw those seeds. Validation decides; the tests are only reported.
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

FIRST_SEED = 7  # a search's own seeds are hashes
COLUMNS = ("Validation error", "lake_400", "wide", "verification", "mnist")


def train(config: Config, folder: Path, data: Path | None) -> None:
    """Run `hpo train` on one core, unless `folder` has its model already."""
    if not folder.exists():
        file = folder.with_suffix(".toml")
        file.write_text(config_text(config), encoding="utf-8")
        flags = ["-o", str(folder), "--threads", "1", "--runs", str(folder.parent)]
        flags += ["--data", str(data)] if data else []
        subprocess.run([sys.executable, "-m", "hpo", "train", str(file), *flags], check=True)


def scores(folder: Path, data: Path | None) -> tuple[float, ...]:
    model = load_model(folder)
    tests = on_its_data(model, data).scores
    assert model.summary
    row = model.summary.validation_error, *(tests[name].accuracy for name in COLUMNS[1:])
    print(f"{folder}: {np.round(row, 4)}, {model.summary.cost:.3g} MACs × images", flush=True)
    return row


def main(
    winners: list[Path],
    study: str = "omniglot",
    output: Path = Path("hpo-runs/winner"),
    settings: options.Settings = None,
    data: options.Data = None,
) -> None:
    output.mkdir(parents=True, exist_ok=True)
    changes = parse_overrides(settings or [])
    spec, seeds = load_study(study), len(winners)
    start = TrialConfigs(spec).retraining(spec.starts[-1], 0)
    configs = [
        config.replace(changes | {"training.seed": FIRST_SEED + seed})
        for side in (map(load_config, winners), [start] * seeds)
        for seed, config in enumerate(side)
    ]
    names = [digest(config, "") for config in configs]
    distinct = dict(zip(names, configs, strict=True))  # a winner may be the centre itself
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda name: train(distinct[name], output / name, data), distinct))
    scored = {name: scores(output / name, data) for name in distinct}
    ours, centre = np.array([scored[name] for name in names]).reshape(2, seeds, -1)
    rows = {"winner": ours, "centre": centre, "winner less centre": ours - centre}
    print_table(("%", *COLUMNS), [(name, *map(percent, each.T)) for name, each in rows.items()])


if __name__ == "__main__":
    typer.run(main)
