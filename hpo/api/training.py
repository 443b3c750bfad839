"""`hpo.train` and `hpo.evaluate`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpo.api.arguments import PathLike, overrides_of, path_of
from hpo.api.models import Test, on_free_cores
from hpo.study.units import read_rate

LOG = logging.getLogger("hpo")


def train(
    config: PathLike,
    output: PathLike,
    *,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    labels: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
) -> dict[str, Any]:
    """Train as `hpo train` does, and give the summary that the model's `model.toml` has."""
    from hpo.learners.siamese.learner import data_path
    from hpo.learners.siamese.study_file import load_config
    from oneshot.training import run

    overrides = overrides_of(settings, images=images, labels=labels, **{"training.seed": seed})
    chosen = load_config(Path(config).expanduser(), overrides, path_of(images))
    with on_free_cores(threads, warn=True):
        source = data_path(chosen, path_of(data), path_of(images))
        summary = run.train(chosen, output, data=source, device=device, runs=runs)
    assert summary is not None  # nothing pauses it
    return summary


def evaluate(
    model: PathLike,
    *,
    images: PathLike | None = None,
    support: PathLike | None = None,
    pairs: PathLike | None = None,
    false_accepts: float | str | None = None,
    threshold: float | None = None,
    strangers: PathLike | None = None,
    labels: str | None = None,
    report: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
) -> dict[str, dict[str, Any]]:
    """Score a model as `hpo evaluate` does, and give the document that its `--json` prints."""
    test = Test(
        path_of(images),
        path_of(support),
        path_of(pairs),
        labels,
        read_rate(false_accepts),
        path_of(data),
        threshold,
        path_of(strangers),
    )
    return test.run(Path(model).expanduser(), device, path_of(report), LOG.info).document()
