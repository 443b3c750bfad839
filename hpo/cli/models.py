"""`hpo train` and `hpo evaluate`."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hpo.cli import options
from hpo.cli.interrupts import interruptible
from hpo.cli.output import count, duration, next_step, print_json, print_table, say
from hpo.errors import StudyError
from oneshot.errors import MissingDataError

if TYPE_CHECKING:
    from hpo.retraining import Retraining

Model = Annotated[Path, Argument(help="A folder that `hpo train` wrote.")]

MEANINGS = {
    "lake_400": "Lake's 400 20-way tasks; the paper has 92.0%",
    "wide": "every 20-way task within the test alphabets",
    "verification": "balanced same/different pairs",
    "mnist": "10-way with no fine-tuning; the paper has 70.3%",
}


def train(
    config: Annotated[str, Argument(help="An exported file, or a study for its default config.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder for the model.")],
    seed: Annotated[int | None, Option(min=0, help="Default: the config's own.")] = None,
    device: options.Device = None,
    threads: Annotated[int | None, Option(min=1, help="CPU threads. Default: every core.")] = None,
    settings: options.Settings = None,
    runs: options.Runs = options.RUNS,
    data: options.Data = None,
) -> None:
    """Train one config at full length. After a kill, the same command goes on."""
    from hpo.study_file import load_config, parse_overrides

    overrides = parse_overrides(settings or []) | ({} if seed is None else {"training.seed": seed})
    chosen = load_config(config, overrides)
    options.refuse_occupied(output, "-o")

    import torch

    from hpo.retraining import Retraining
    from hpo.workers.placement import usable_cores
    from oneshot.devices import find_device, is_out_of_memory
    from oneshot.model import best_model

    torch.set_num_threads(threads or usable_cores())
    try:
        retraining = Retraining(chosen, data, find_device(device), runs)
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
    next_step(
        f"hpo evaluate {shlex.quote(str(output))}{options.path_flag('--data', data, 'HPO_DATA')}"
    )


def _run(retraining: "Retraining") -> None:
    from oneshot.stopping import Result

    trainer, began = retraining.trainer, time.monotonic()
    first, epochs = trainer.steps, trainer.config.training.epochs
    start = f"Resuming at epoch {first / trainer.steps_per_epoch:.1f}" if first else "Training"
    say(
        f"{start} on {trainer.device} in {trainer.step.precision}, for up to {count(epochs, 'epoch')}."
    )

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


def evaluate(
    model: Model,
    as_json: options.Json = False,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    """Score a model on the test data, with 95% intervals."""
    from oneshot import evaluation
    from oneshot.devices import find_device
    from oneshot.model import load_model

    loaded = load_model(model, find_device(device))
    tests = evaluation.TESTS[loaded.config.data.source]
    scores = evaluation.evaluate(loaded, data, [test for test in tests if test != "mnist"])
    if "mnist" in tests:
        try:
            scores |= evaluation.evaluate(loaded, data, ["mnist"])
        except MissingDataError as error:
            say(f"mnist was not scored. {error}")
    if as_json:
        print_json({test: asdict(score) for test, score in scores.items()})
        return
    rows = [
        (test, f"{s.accuracy:.2%}", f"{s.ci95[0]:.2%} to {s.ci95[1]:.2%}", MEANINGS[test])
        for test, s in scores.items()
    ]
    print_table(("Test", "Accuracy", "95% interval", ""), rows)
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")
