"""Everything that needs a GPU, within ten minutes of limits. It downloads the default ViT.

python -m benchmarks.gpu_check [--device cpu]

Each stage's output goes to a file in `--output` as it is written. On the CPU the stages run small.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
import typer

from hpo.cli import options
from oneshot.config.encoders import VIT

ROOT = Path(__file__).parents[1]
DEVICE_TESTS = "tests/oneshot/training/test_devices.py"
CPU_STUDY = (
    "--trials 2 --set search.epochs=1 --set search.finalists=0 --set search.max_macs=1e9 "
    "--set batch.per_epoch=1 --set batch.classes=4 --set validation.drawers=2 "
    "--set scoring.poses=false --set image.size=72 --set space.conv*.filters=16"
)
GPU_STUDY = "--trials 24 --set search.epochs=16"


def stages(device: str, folder: str) -> dict[str, tuple[str, int]]:
    """Each one's arguments to Python, and its limit in seconds on a GPU."""
    small = device == "cpu"
    tests = "divergence" if small else "cuda"  # on a CPU the rest run with the other tests
    speed = (
        "--seconds 0.01 --limit 0.1 --pairs 2 --drawers 2" if small else "--seconds 3 --limit 30"
    )
    own = "benchmarks/gpu_objective.py:objective --steps 8 --workers 1 --trials"
    on, photos, model = f"--device {device}", f"{folder}/photos", f"{folder}/model"
    study, gallery = CPU_STUDY if small else GPU_STUDY, f"{folder}/gallery"
    vit = f"--images {photos} --encoder {VIT} --workers 1 --trials {1 if small else 12}"
    return {
        "tests": (f"-m pytest -q {DEVICE_TESTS} -k {tests}", 100),
        "doctor": (f"-m hpo doctor {on}", 30),
        "speed": (f"-m benchmarks.speed {on} {speed}", 120),
        "study": (f"-m hpo launch omniglot-gpu {on} --workers 2 {study}", 100),
        "killed": (f"-m benchmarks.killed_worker {on}", 45),
        "encoders": (f"-m hpo launch {on} {vit}", 55),
        "export": (f"-m hpo export {on} --name images --images {photos} --model {model}", 20),
        "gallery": (f"-m hpo gallery add {gallery} {photos} --model {model} {on}", 20),
        "classify": (f"-m hpo classify {model} --support {gallery} {photos}/0 --reject {on}", 20),
        "evaluate": (f"-m hpo evaluate {model} --images {photos} {on}", 20),
        "objective": (f"-m hpo launch {own} {2 if small else 12} {on}", 30),
        "ray": (
            f"-m hpo launch {own} 2 --name ray --ray local --gpus-per-worker {int(not small)}",
            40,
        ),
    }


def write_photographs(folder: Path) -> None:
    """Twenty classes, each a pattern of colours under heavy noise."""
    generator = np.random.default_rng(0)
    for label, pattern in enumerate(generator.uniform(0, 255, (20, 4, 4, 3))):
        (folder / str(label)).mkdir(parents=True)
        for number in range(3):
            pixels = generator.normal(pattern, 50).clip(0, 255).astype(np.uint8)
            PIL.Image.fromarray(pixels).resize((96, 96)).save(folder / str(label) / f"{number}.jpg")


def main(device: str = "cuda", output: Path = Path("gpu-check"), data: options.Data = None) -> None:
    from oneshot.nn.devices import find_device

    found = find_device(device)
    output.mkdir(parents=True, exist_ok=True)
    failed = False
    with TemporaryDirectory() as runs, (output / "summary.txt").open("w", buffering=1) as summary:
        environment = {key: value for key, value in os.environ.items() if key != "HPO_STORAGE"}
        environment |= {"HPO_RUNS": runs, "PYTHONUNBUFFERED": "1"}
        environment |= {"HPO_DATA": str(data.resolve())} if data else {}
        write_photographs(Path(runs, "photos"))
        for name, (arguments, limit) in stages(device, runs).items():
            began, log = time.monotonic(), output / f"{name}.txt"
            with log.open("w") as file:
                try:
                    status = subprocess.run(
                        [sys.executable, *arguments.split()],
                        stdout=file,
                        stderr=subprocess.STDOUT,
                        cwd=ROOT,
                        env=environment,
                        timeout=limit if found.is_gpu else None,
                    ).returncode
                    verdict = f"FAILED with status {status}" if status else "passed"
                except subprocess.TimeoutExpired:
                    verdict = "FAILED to end in time"
            failed |= verdict != "passed"
            line = f"{name} on {found.model}: {verdict}, {time.monotonic() - began:.0f} s ({log})"
            for place in (sys.stdout, summary):
                print(line, file=place, flush=True)
    raise typer.Exit(int(failed))


if __name__ == "__main__":
    typer.run(main)
