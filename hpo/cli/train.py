"""`hpo train`."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import describe_images, next_step, say
from hpo.files.outputs import FOLDER, check_output
from hpo.reporting.words import count, duration

if TYPE_CHECKING:
    from oneshot.training.checkpoint import AnyTrainer
    from oneshot.training.stopping import Result


def train(
    config: Annotated[str, Argument(help="An exported file, or a study for its default config.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the model.")],
    seed: Annotated[int | None, Option(min=0, help="Default: the config's own.")] = None,
    device: options.Device = None,
    threads: Annotated[
        int | None, Option(min=1, help="CPU threads. Default: OMP_NUM_THREADS, or the free cores.")
    ] = None,
    with_validation: Annotated[
        bool,
        Option("--with-validation", help="Train on the validation classes too, for a last model."),
    ] = False,
    settings: options.Settings = None,
    images: options.Images = None,
    labels: options.Labels = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Train one config at full length. After a kill, the same command goes on."""
    from hpo.api.arguments import overrides_of
    from hpo.api.models import on_free_cores
    from hpo.learners.siamese.configs import task
    from hpo.learners.siamese.learner import data_path
    from hpo.learners.siamese.study_file import load_config
    from hpo.study.overrides import parse_overrides
    from oneshot.training import run
    from oneshot.training.allocator import keep_freed_memory

    flags = {"training.seed": seed, "data.with_validation": with_validation or None}
    overrides = overrides_of(parse_overrides(settings or []), images=images, labels=labels, **flags)
    chosen = load_config(config, overrides, images)
    check_output(output, FOLDER)
    describe_images(images, chosen.flat())
    keep_freed_memory()
    source = data_path(chosen, data, images)
    with on_free_cores(threads, warn=True), interruptible() as interrupt:
        summary = run.train(chosen, output, source, device, runs, _progress, interrupt.is_set)
    if summary is None:
        say("Interrupted. The same command goes on from here.")
        raise Exit(interrupt.status)
    print(
        f"Wrote {output}: validation error {summary['validation_error']:.2%} at epoch "
        f"{summary['best_epoch']} of {summary['epochs']:.0f} (stop: {summary['stop']}). "
        f"The task is {task(chosen)}."
    )
    if chosen.data.with_validation:
        say(
            "It trained on the validation classes, so that error flatters: only the tests judge it."
        )
    where = options.data_flags(chosen.flat(), data, images)
    next_step(f"hpo evaluate {shlex.quote(str(output))}{where}")


def _progress(trainer: "AnyTrainer") -> Callable[["Result"], None]:
    began, first, epochs = time.monotonic(), trainer.epochs_done, trainer.epochs
    start = f"Resuming at epoch {first:.1f}" if first else "Training"
    say(f"{start} on {trainer.device} in {trainer.precision}, for up to {count(epochs, 'epoch')}.")

    def watch(result: "Result") -> None:
        pace = (time.monotonic() - began) / (trainer.epochs_done - first)
        left = f", {duration(pace * (epochs - trainer.epochs_done))} left"
        if result.stop == "diverged":
            say(f"epoch {result.epoch}/{epochs}: diverged")
        else:
            scores = f"validation error {result.error:.2%}, best {result.best_error:.2%}"
            say(f"epoch {result.epoch}/{epochs}: {scores}{'' if result.stop else left}")

    return watch
