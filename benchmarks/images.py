"""Time and peak memory with many images: a large support, and a set beside one ten times its size.

python -m benchmarks.images MODEL
"""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
import typer

from benchmarks.figures import print_table
from hpo.cli import options

PER_CLASS = 20
LOAD = """
import pathlib, sys
from hpo.learners.siamese.study_file import load_config
from oneshot.data.data_module import load_data
from oneshot.data.images.summary import summary
path = pathlib.Path(sys.argv[1])
config = load_config("images", images=path)
summary(path, config)
load_data(config, path)
"""


def write_drawings(files: list[Path], seed: int) -> None:
    """A few random strokes in each, at Omniglot's size."""
    generator = np.random.default_rng(seed)
    for file in files:
        paper, contents = np.ones((105, 105), bool), io.BytesIO()
        for stroke, (y, x) in enumerate(generator.integers(10, 70, (4, 2))):
            (paper.T if stroke % 2 else paper)[y : y + 3, x : x + 30] = False
        PIL.Image.fromarray(paper).save(contents, "PNG")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents.getvalue())


def measured(arguments: list[str], folder: Path) -> tuple[float, float]:
    """A Python process's seconds and peak megabytes, with an empty cache."""
    began, environment = time.monotonic(), os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    with (folder / "output").open("w") as output:
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return time.monotonic() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)


def main(
    model: options.Model, queries: int = 1000, classes: int = 5000, images: int = 20_000
) -> None:
    rows = {}
    with TemporaryDirectory() as name:
        root = Path(name)
        write_drawings([root / "support" / f"{each}.png" for each in range(classes)], 0)
        write_drawings([root / "queries" / f"{each}.png" for each in range(queries)], 0)
        places = [str(model), "--support", str(root / "support"), str(root / "queries")]
        title = f"Classify {queries:,} queries against {classes:,} classes"
        rows[title] = measured(["-m", "hpo", "classify", *places, "--json"], root)
        answers = json.loads((root / "output").read_bytes())
        found = sum(each["label"] == Path(each["image"]).stem for each in answers)
        print(f"{found:,} of {queries:,} queries found their own copy in the support.")
        for count in (images, 10 * images):
            folder = root / str(count)
            write_drawings([folder / str(n // PER_CLASS) / f"{n}.png" for n in range(count)], count)
            rows[f"Load {count:,} images"] = measured(["-c", LOAD, str(folder)], root)
    *_, small, large = rows.values()
    rows["The larger over the smaller"] = large[0] / small[0], large[1] / small[1]
    print_table(
        ("", "Seconds", "Peak MB"), [(k, f"{s:.1f}", f"{m:.1f}") for k, (s, m) in rows.items()]
    )


if __name__ == "__main__":
    typer.run(main)
