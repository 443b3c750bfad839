"""`hpo launch --images` with no options, beside baselines, on the same test tasks.

python -m benchmarks.photographs [--sets faces] [--splits 0]

Each figure is added to `results.csv` as soon as it is known, and one that is there is not measured
again, so a run can be stopped and started.
"""

import csv
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import psutil
import torch
import typer
from torch import Tensor
from torch.nn import functional

from benchmarks.figures import print_table
from benchmarks.photographs.plain import plain_model
from hpo.learners.siamese.study_file import load_config
from oneshot.config.encoders import PINNED
from oneshot.config.schema import Config, Encoder
from oneshot.data.images.collection import Collection
from oneshot.data.images.loading import load_files
from oneshot.data.images.reading import list_images
from oneshot.data.images.splitting import split_classes
from oneshot.evaluation.baselines import Neighbour
from oneshot.evaluation.evaluator import Evaluator
from oneshot.evaluation.suites import MOST_ENCODED
from oneshot.inference.formats import load_model
from oneshot.metrics.scoring import Scorer
from oneshot.nn.encoder_weights import weights_file

SETS = {
    "cifar100": "photos/cifar100.zip",
    "grocery": "photos/grocery.zip",
    "faces": "photos/faces.zip",
    "omniglot": "omniglot/images_background_small1.zip",
}
SIZE = 224  # at which these encoders are usually run, and the largest that the search tries
RESULTS = Path(__file__).with_name("results.csv")
COLUMNS = "set", "split", "method", "ways", "accuracy", "seconds", "cpu_seconds", "cores"


class LastLayer(Neighbour):
    """timm's own pooled features, by cosine."""

    def __init__(self, name: str) -> None:
        self.model = plain_model(name, SIZE)

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        mean, std = (
            torch.tensor(self.model.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std")
        )
        images = 255 - images if images.shape[1] == 1 else images  # a drawing, as black on white
        found = [self.model((each / 255 - mean) / std) for each in images.split(4)]
        return functional.normalize(torch.cat(found).double())


class Split:
    def __init__(self, path: Path, seed: int) -> None:
        self.path, self.seed = path, seed
        self.config = load_config("images", {"data.split_seed": seed}, path)
        self.listing = list_images(path)
        self.split = split_classes(self.listing.entries, self.config.data)
        test = Collection(self.listing, self.config.image).part("test", self.split.parts["test"])
        self.part = test.with_drawers(slice(MOST_ENCODED))

    def accuracy(self, scorer: Scorer, config: Config) -> float:
        def load(positions: Tensor) -> Tensor:
            return load_files(self.listing.files, [self.part.files[n] for n in positions], config)

        return Evaluator(scorer, self.part, load).one_shot().accuracy

    def baseline(self, name: str) -> tuple[float]:
        if name == "pixels":
            return (self.accuracy(Neighbour(), self.config),)
        config = self.config.replace({"encoder.name": name, "encoder.size": SIZE})
        return (self.accuracy(LastLayer(name), config),)

    def searched(self, keep: Path | None) -> tuple[float, ...]:
        """The winner's accuracy, and the search's times and cores. Only the weights are cached."""
        with TemporaryDirectory() as name:
            folder = keep or Path(name)
            (own := folder / "cache" / "hpo" / "encoders").mkdir(parents=True)
            for each in PINNED:
                (own / f"{each}.safetensors").symlink_to(weights_file(Encoder(name=each)))
            environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}

            def hpo(*arguments: str) -> int:
                command = [sys.executable, "-m", "hpo", *arguments, "--images", str(self.path)]
                return subprocess.run(command, env=environment, cwd=folder).returncode

            began, before = time.monotonic(), os.times()
            status = hpo("launch", "--set", f"data.split_seed={self.seed}")
            times = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
            if status or hpo("export", "--model", "model"):
                raise SystemExit("The search failed.")
            model = load_model(folder / "model")
        if model.split["test"] != self.split.labels()["test"]:
            raise SystemExit("That model was not kept from these test classes.")
        return (
            self.accuracy(model.scorer, model.config),
            *times,
            len(psutil.Process().cpu_affinity()),
        )


def measure(name: str, path: Path, seed: int, results: Path, keep: Path | None) -> None:
    """Add what `results` lacks of one split."""
    done = {r["method"] for r in _rows(results) if [r["set"], r["split"]] == [name, str(seed)]}
    if not (methods := [each for each in ("hpo", "pixels", *PINNED) if each not in done]):
        return
    split = Split(path, seed)
    for method in methods:
        folder = keep and keep / f"{name}-{seed}"
        found = split.searched(folder) if method == "hpo" else split.baseline(method)
        figures = [f"{each:.4f}".rstrip("0").rstrip(".") for each in found] + [""] * 4
        with results.open("a") as file:
            print(name, seed, method, split.part.ways, *figures[:4], sep=",", file=file)


def main(
    data: Annotated[Path, typer.Option(envvar="HPO_DATA")],
    sets: Annotated[list[str] | None, typer.Option()] = None,
    splits: Annotated[list[int] | None, typer.Option()] = None,
    results: Path = RESULTS,
    keep: Annotated[Path | None, typer.Option(help="Leave our studies and models here.")] = None,
) -> None:
    if not results.exists():
        results.write_text(",".join(COLUMNS) + "\n")
    for name in sets or SETS:
        for seed in splits or range(3):
            measure(name, (data / SETS[name]).resolve(), seed, results, keep)
    _report(_rows(results))


def _rows(results: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(results.read_text().splitlines()))


def _report(rows: list[dict[str, str]]) -> None:
    found = defaultdict(list)
    for row in rows:
        found[row["method"], row["set"]].append(row)

    def cells(method: str, column: str, show: Callable[[list[float]], str]) -> list[str]:
        values = [[row[column] for row in found[method, name]] for name in SETS]
        return [show(list(map(float, each))) if each else "not run" for each in values]

    def percent(values: list[float]) -> str:
        return f"{100 * fmean(values):.1f}" + f" ({len(values)} of 3 splits)" * (len(values) != 3)

    table = [[m, *cells(m, "accuracy", percent)] for m in ("pixels", *PINNED, "hpo")]
    table.append(
        ["Its longest search, minutes", *cells("hpo", "seconds", lambda v: f"{max(v) / 60:.1f}")]
    )
    print_table(("One-shot accuracy, %", *SETS), table)


if __name__ == "__main__":
    typer.run(main)
