"""A gallery's costs as it grows, and a whole `hpo classify`.

python -m benchmarks.gallery
"""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import typer

import oneshot
from benchmarks.figures import print_table
from benchmarks.images import measured, write_drawings
from oneshot.metrics.heads import EXTRAS

SIZES, EACH, TIMES = (10_000, 100_000), 5, 15


def seconds(*calls: Callable[[], object]) -> float:
    """The median."""
    found = []
    for call in calls:
        began = time.perf_counter()
        call()
        found.append(time.perf_counter() - began)
    return median(found)


def fill(path: Path, count: int, width: int) -> None:
    """Random embeddings cost what real ones do to keep and to search, and nothing to make."""
    generator = np.random.default_rng(0)
    rows = (
        (str(n // EACH), generator.bytes(32), generator.random(width, np.float32).tobytes())
        for n in range(count)
    )
    with closing(sqlite3.connect(path)) as database, database:
        command = "INSERT INTO examples (label, name, digest, embedding) VALUES (?, '', ?, ?)"
        database.executemany(command, rows)
        database.execute(
            "INSERT OR IGNORE INTO pictures SELECT id, (SELECT picture FROM pictures) FROM examples"
        )


def growth(root: Path, files: list[Path], size: int) -> list[float]:
    model, stored = oneshot.load(root / "model"), oneshot.GalleryFile(root / f"{size}.gallery")
    stored.add(model, files[0])
    fill(stored.path, size, model.embed(files[0]).shape[1] + EXTRAS)
    add = seconds(*(partial(stored.add, model, each) for each in files[1 : TIMES + 1]))
    gallery = model.gallery(stored.path)
    query = seconds(*(partial(gallery.classify, each) for each in files[:TIMES]))
    command = ["classify", str(root / "model"), "--support", str(stored.path), str(files[0])]
    whole, megabytes = measured(["-m", "hpo", *command], root)
    return [1000 * add, 1000 * query, whole, megabytes, stored.path.stat().st_size / 2**20]


def main(rounds: int = 5, grow: bool = True) -> None:
    with TemporaryDirectory() as name:
        root = Path(name)

        def hpo(words: str) -> None:
            command = [sys.executable, "-m", "hpo", *words.split()]
            subprocess.run(command, cwd=root, check=True, capture_output=True)

        # What it has learnt makes no difference to the times.
        hpo("train omniglot -o model --set training.epochs=1 --set data.source=glyphs")
        write_drawings(files := [root / "support" / f"{n}.png" for n in range(1000)], 0)
        hpo("gallery add kept support --model model")
        query = "classify model --support {} support/0.png"
        calls = [partial(hpo, query.format(support)) for support in ("support", "kept")]
        times = np.median([list(map(seconds, calls)) for _ in range(rounds)], 0)
        titles = "A folder", "A gallery"
        rows = [(t, f"{s:.2f}", f"{s / times[0]:.2f}") for t, s in zip(titles, times, strict=True)]
        print_table(("One query, 1,000 examples", "Seconds", "Share"), rows)
        if not grow:
            return
        small, large = (growth(root, files, size) for size in SIZES)
    names = (
        "Add one, ms",
        "A warm query, ms",
        "A whole command, s",
        "Its peak memory, MB",
        "The file, MB",
    )
    table = [
        (n, f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}")
        for n, a, b in zip(names, small, large, strict=True)
    ]
    print_table(("Examples", *(f"{size:,}" for size in SIZES), "Ratio"), table)


if __name__ == "__main__":
    typer.run(main)
