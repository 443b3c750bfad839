"""`hpo train`."""

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import count, describe_images, duration, next_step, say
from hpo.errors import StudyError
from oneshot.files import refuse_occupied

if TYPE_CHECKING:
    from hpo.retraining import Retraining


def train(
    config: Annotated[str, Argument(help="An exported file, or a study for its default config.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the model.")],
    seed: Annotated[int | None, Option(min=0, help="Default: the config's own.")] = None,
    device: options.Device = None,
    threads: Annotated[int | None, Option(min=1, help="CPU threads. Default: every core.")] = None,
    settings: options.Settings = None,
    images: options.Images = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Train one config at full length. After a kill, the same command goes on."""
    from hpo.study_file import load_config, parse_overrides

    overrides = parse_overrides(settings or []) | ({} if seed is None else {"training.seed": seed})
    chosen = load_config(config, overrides, images)
    refuse_occupied(output, "-o")

    import torch

    from hpo.launching import data_path
    from hpo.retraining import Retraining
    from hpo.workers.placement import usable_cores
    from oneshot.devices import find_device, is_out_of_memory
    from oneshot.model import best_model

    torch.set_num_threads(threads or usable_cores())
    describe_images(images, chosen)
    try:
        retraining = Retraining(chosen, data_path(chosen, data, images), find_device(device), runs)
        _run(retraining)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise StudyError(
            "The network does not fit in memory: make it or the batch smaller."
        ) from None
    model = best_model(retraining.trainer)
    model.save(output)
    retraining.checkpoint.unlink(missing_ok=True)
    record = model.record
    print(
        f"Wrote {output}: validation error {record.validation_error:.2%} at epoch "
        f"{record.best_epoch} of {record.epochs:.0f} (stop: {record.stop})."
    )
    where = options.data_flags(chosen.data.source, data, images)
    next_step(f"hpo evaluate {shlex.quote(str(output))}{where}")


def _run(retraining: "Retraining") -> None:
    from oneshot.stopping import Result

    trainer, began = retraining.trainer, time.monotonic()
    first, epochs = trainer.steps, trainer.config.training.epochs
    start = f"Resuming at epoch {first / trainer.steps_per_epoch:.1f}" if first else "Training"
    budget = count(epochs, "epoch")
    say(f"{start} on {trainer.device} in {trainer.step.precision}, for up to {budget}.")

    def watch(result: Result) -> None:
        pace = (time.monotonic() - began) / (trainer.steps - first)
        left = duration(pace * (epochs * trainer.steps_per_epoch - trainer.steps))
        if result.stop == "diverged":
            say(f"epoch {result.epoch}/{epochs}: diverged")
        else:
            scores = f"validation error {result.error:.2%}, best {result.best_error:.2%}"
            say(
                f"epoch {result.epoch}/{epochs}: {scores}"
                + ("" if result.stop else f", {left} left")
            )

    with interruptible() as interrupt:
        retraining.run(watch, interrupt.is_set)
    if not trainer.finished:
        say("Interrupted. The same command goes on from here.")
        raise Exit(interrupt.status)
