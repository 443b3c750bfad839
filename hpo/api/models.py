"""Running and evaluating a Siamese model in this process, for both fronts."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hpo.errors import InputError
from hpo.files.outputs import REPORT, check_output
from hpo.runtime.machine.threads import threads_here

if TYPE_CHECKING:
    from oneshot.evaluation.suites import Evaluation


def on_free_cores(threads: int | None = None, warn: bool = False) -> AbstractContextManager[None]:
    """A scope in which torch has `threads`, or the free cores."""
    from oneshot.nn.threads import using_threads

    return using_threads(threads_here(threads, warn))


@dataclass(frozen=True)
class Test:
    """What a model is to be scored on. With nothing, it is its own data's test part."""

    images: Path | None
    support: Path | None
    pairs: Path | None
    labels: str | None
    false_accepts: float | None
    data: Path | None
    threshold: float | None = None
    strangers: Path | None = None

    def run(
        self, folder: Path, device: str | None, report: Path | None, notify: Callable[[str], None]
    ) -> "Evaluation":
        images, support, labels, data = self.images, self.support, self.labels, self.data
        if support and (self.pairs or not images):
            raise InputError("--support needs labelled queries as --images, and no --pairs.")
        limits = self.false_accepts, self.threshold, self.strangers
        if limits != (None, None, None) and not support:
            raise InputError("A threshold is for a job with strangers: give --support too.")
        check_output(report, REPORT, (images, support, self.pairs))
        from oneshot.evaluation import own_tests, suites
        from oneshot.inference.classifier import Rule
        from oneshot.inference.formats import load_model
        from oneshot.nn.devices import find_device

        with on_free_cores():
            model = load_model(folder, find_device(device))
            if self.pairs:
                found = own_tests.on_pairs(model, self.pairs, images, data)
            elif images and support:
                found = own_tests.on_job(model, support, images, labels, Rule(False, *limits), data)
            elif images and model.config.data.same_classes:
                found = own_tests.on_days(model, images, labels, data)
            elif images:
                found = suites.on_images(model, images, labels, data)
            else:
                found = suites.on_its_data(model, data)
        for note in found.notes:
            notify(note)
        if report:
            _write_report(report, folder.resolve().name, found)
            notify(f"Wrote {report}.")
        return found


def _write_report(path: Path, name: str, found: "Evaluation") -> None:
    from hpo.reporting import charts
    from hpo.reporting.page import write_page
    from oneshot.data.images.sheet import png
    from oneshot.evaluation.suites import TITLES
    from oneshot.metrics.roc import Roc

    curve = Roc.of(*found.pairs()) if found.pairs else None
    roc = curve and charts.roc(curve.false_accepts.numpy(), curve.true_accepts.numpy())
    empty = dict.fromkeys(("groups", "classes", "confusions", "mistakes", "missed"))
    values = {"name": name, "found": found, "titles": TITLES, "roc": roc, "png": png}
    write_page(path, "model.html", **values, **empty | found.sections())
