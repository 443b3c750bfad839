"""Training and validation speed beside a plain PyTorch baseline, in one run.

python -m benchmarks.speed
"""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import torch
import typer

from benchmarks.baseline import Baseline
from benchmarks.figures import print_table
from hpo.cli import options
from hpo.learners.siamese.study_file import load_config
from hpo.runtime.machine.threads import usable_cores
from oneshot.config.schema import Config
from oneshot.config.shapes import layer_shapes, macs_per_image
from oneshot.data.data_module import load_data
from oneshot.nn.devices import Device, find_device
from oneshot.nn.network import ConvBlock
from oneshot.training.allocator import keep_freed_memory
from oneshot.training.diagnostics import images_per_second
from oneshot.training.trainer import Trainer

TASKS = 320


def calls_per_second(work: Callable[[], object], seconds: float, device: Device) -> float:
    work()
    device.wait()
    began = time.perf_counter()
    for calls in itertools.count(1):  # noqa: B007
        work()
        device.wait()
        if time.perf_counter() - began >= seconds:
            break
    return calls / (time.perf_counter() - began)


def matmul_rate(device: Device, seconds: float) -> float:
    """MACs a second on large square matrices, in the precision that training uses."""
    side = 8192 if device.is_gpu else 2048
    kind = torch.bfloat16 if device.gains_by_bfloat16 else torch.float32
    matrix = torch.randn(side, side, dtype=kind, device=device.target)
    return side**3 * calls_per_second(lambda: matrix @ matrix, seconds, device)


def training_macs(config: Config) -> int:
    """Forward, and back to the weights and to the inputs. The image itself needs no gradient."""
    return 3 * macs_per_image(config) - layer_shapes(config)["conv1"].macs


def small_set(pairs: int) -> dict[str, int]:
    return {"batch.pair_set": 30_000, "batch.copies": 1, "batch.pairs": pairs}


def against_baseline(
    device: Device, data: Path | None, seconds: float, pairs: int, drawers: int
) -> None:
    config = load_config("paper", small_set(pairs) | {"validation.drawers": drawers})
    dataset = load_data(config, data)
    loaders = min(8, usable_cores() - 1) if device.is_gpu else 0
    plain = Baseline(dataset.train, device.target, loaders, pairs)
    plain_training = 2 * pairs * calls_per_second(plain.step, seconds, device)
    # Its tasks share no work, so a few of them give the time for all.
    tasks = calls_per_second(lambda: plain.validate(dataset.validation, 1), seconds / 2, device)
    keep_freed_memory()
    trainer = Trainer(config, dataset, device)
    training = images_per_second(trainer, seconds)
    validation = 1 / calls_per_second(trainer.validate, seconds / 2, device)
    rows = [
        ("Training, images/s", plain_training, training, training / plain_training),
        (f"{TASKS} validation tasks, s", TASKS / tasks, validation, TASKS / tasks / validation),
    ]
    print_table(
        ("The paper's network", "Plain PyTorch", f"hpo ({trainer.step.precision})", "Times faster"),
        [(title, f"{a:.5g}", f"{b:.5g}", f"{ratio:.1f}") for title, a, b, ratio in rows],
    )


def shares(
    device: Device, data: Path | None, seconds: float, pairs: int
) -> Iterator[tuple[object, ...]]:
    """On a CPU the search's networks are timed as the search runs them, on one core."""
    for study in ("paper", "omniglot-gpu", "omniglot") if device.is_gpu else ("paper", "omniglot"):
        torch.set_num_threads(usable_cores() if study == "paper" and not device.is_gpu else 1)
        peak = matmul_rate(device, seconds / 5)
        for capture in (False, True) if device.is_gpu else (False,):
            config = load_config(study, small_set(pairs) | {"training.capture": capture})
            rate = images_per_second(Trainer(config, load_data(config, data), device), seconds)
            how = "captured" if capture else "eager"
            how = how if device.is_gpu else f"threads: {torch.get_num_threads()}"
            share = rate * training_macs(config) / peak
            yield study, how, f"{rate:,.0f}", f"{2 * peak / 1e9:,.0f}", f"{share:.0%}"
    torch.set_num_threads(1 if device.is_gpu else usable_cores())


def against_rivals(data: Path | None, seconds: float) -> None:
    """The `omniglot` default on one core, beside direct convolutions, eager and compiled."""
    torch.set_num_threads(1)
    config, device = load_config("omniglot"), find_device("cpu")
    trainers = [Trainer(config, load_data(config, data), device) for _ in range(3)]
    for block in (each for trainer in trainers[1:] for each in trainer.network.modules()):
        if isinstance(block, ConvBlock):
            block.winograd = False
    trainers[2].network.compile()
    rates = [[images_per_second(each, seconds / 3) for each in trainers] for _ in range(3)]
    names = {1: "Direct convolutions", 2: "`torch.compile`"}
    rows = [(name, f"{fmean(r[0] / r[n] for r in rates):.2f}") for n, name in names.items()]
    print_table(("The small network, against", "Times faster"), rows)
    torch.set_num_threads(usable_cores())


def time_to_accuracy(
    study: str, accuracy: float, limit: float, device: Device, data: Path | None
) -> tuple[str, str]:
    """Both recipes meet the paper's drawers and its 320 validation tasks, after every epoch."""
    protocol = {"data.drawers": "paper", "validation.tasks": TASKS, "validation.every": 1}
    config = load_config(study, protocol)
    trainer, began = Trainer(config, load_data(config, data), device), time.perf_counter()
    for result in trainer.results(lambda: time.perf_counter() - began > limit):
        if 1 - result.error >= accuracy:
            took = time.perf_counter() - began
            return f"{config.recipe} ({study})", f"{took:.1f} s, at {1 - result.error:.1%}"
    return f"{config.recipe} ({study})", f"not reached in {time.perf_counter() - began:.0f} s"


def main(
    seconds: float = typer.Option(15.0, help="How long each rate is measured for."),
    accuracy: float = typer.Option(0.35, help="The validation accuracy that recipes race to."),
    limit: float = typer.Option(600.0, help="Seconds that a recipe gets for that."),
    pairs: int = typer.Option(128, help="In a minibatch of the paper's network."),
    drawers: int = typer.Option(4, help="That its timed validation draws on, of the paper's 4."),
    rivals: bool = typer.Option(
        False, help="Also direct convolutions and torch.compile, on a CPU."
    ),
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    found = find_device(device)
    torch.set_num_threads(1 if found.is_gpu else usable_cores())
    print(f"{found.model}, {usable_cores()} cores, torch {torch.__version__}")
    against_baseline(found, data, seconds, pairs, drawers)
    header = "Default config of", "Step", "Images/s", "Matmul GFLOP/s", "Share of it reached"
    print_table(header, shares(found, data, seconds, pairs))
    if rivals:
        against_rivals(data, seconds)
    print_table(
        ("Recipe", f"Time to {accuracy:.0%} on validation"),
        (time_to_accuracy(s, accuracy, limit, found, data) for s in ("paper-small", "omniglot")),
    )


if __name__ == "__main__":
    typer.run(main)
