"""Training and evaluating a Siamese model, for both fronts."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpo.api.this_machine import on_free_cores, training_here

if TYPE_CHECKING:
    from hpo.learners.siamese.evaluation import Evaluation
    from oneshot.config.schema import Config
    from oneshot.training import stopping
    from oneshot.training.trainer import Trainer


def training(
    config: "Config",
    output: Path,
    device: str | None,
    threads: int | None,
    runs: Path,
    data: Path | None,
    images: Path | None,
    watch: Callable[["Trainer"], Callable[["stopping.Result"], None]] = lambda _: lambda _: None,
    pause: Callable[[], bool] = lambda: False,
) -> dict[str, Any] | None:
    from hpo.learners.siamese.learner import data_path
    from hpo.learners.siamese.training import train
    from oneshot.inference.formats import SUMMARY

    path = data_path(config, data, images)
    with training_here(threads, pause) as (threads, pause):
        summary = train(config, output, path, device, threads, runs, watch, pause)
    return SUMMARY.write(summary) if summary else None


def evaluation(
    model: Path,
    images: Path | None,
    report: Path | None,
    device: str | None,
    data: Path | None,
    notify: Callable[[str], None] = lambda _: None,
) -> "Evaluation":
    from hpo.learners.siamese.evaluation import evaluate
    from hpo.reporting.page import write_page

    with on_free_cores():
        found = evaluate(model, images, data, device, notify)
    if report:
        write_page(report, "model.html", name=model.resolve().name, **found.page())
        notify(f"Wrote {report}.")
    return found
