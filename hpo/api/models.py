"""Training and evaluating a Siamese model, for both fronts."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpo.api.this_machine import on_free_cores, training_here
from hpo.errors import InputError

if TYPE_CHECKING:
    from hpo.learners.siamese.evaluation import Evaluation
    from oneshot.config.schema import Config
    from oneshot.training import stopping
    from oneshot.training.checkpoint import AnyTrainer


def training(
    config: "Config",
    output: Path,
    device: str | None,
    threads: int | None,
    runs: Path,
    data: Path | None,
    images: Path | None,
    watch: Callable[["AnyTrainer"], Callable[["stopping.Result"], None]] = lambda _: lambda _: None,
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
    folder: Path,
    images: Path | None,
    report: Path | None,
    device: str | None,
    data: Path | None,
    notify: Callable[[str], None] = lambda _: None,
    *,
    support: Path | None = None,
    pairs: Path | None = None,
    labels: str | None = None,
    false_accepts: float | None = None,
) -> "Evaluation":
    if support and (pairs or not images):
        raise InputError("--support needs labelled queries as --images, and no --pairs.")
    if false_accepts is not None and not support:
        raise InputError("--false-accepts is for a job with strangers in it: give --support too.")
    from hpo.learners.siamese import evaluation as tests
    from hpo.learners.siamese.own_tests import on_job, on_pairs
    from oneshot.inference.formats import load_model
    from oneshot.nn.devices import find_device

    with on_free_cores():
        model = load_model(folder, find_device(device))
        if pairs:
            found = on_pairs(model, pairs, images, data)
        elif images and support:
            found = on_job(model, support, images, labels, false_accepts, data)
        elif images:
            found = tests.on_images(model, images, labels, data)
        else:
            found = tests.on_its_data(model, data)
    for note in found.notes:
        notify(note)
    if report:
        _write_report(report, folder.resolve().name, found)
        notify(f"Wrote {report}.")
    return found


def _write_report(path: Path, name: str, found: "Evaluation") -> None:
    from hpo.learners.siamese.evaluation import TITLES
    from hpo.reporting import charts
    from hpo.reporting.page import write_page
    from oneshot.data.images.sheet import png
    from oneshot.metrics.roc import Roc

    curve = Roc.of(*found.pairs()) if found.pairs else None
    roc = curve and charts.roc(curve.false_accepts.numpy(), curve.true_accepts.numpy())
    empty = dict.fromkeys(("groups", "classes", "confusions", "mistakes", "missed"))
    values = {"name": name, "found": found, "titles": TITLES, "roc": roc, "png": png}
    write_page(path, "model.html", **values, **empty | found.sections())
