"""The study on which searches are compared with real trainings: `omniglot`, made small."""

from typing import Any

from hpo.learners.siamese.study_file import load_study
from hpo.study.spec import StudySpec

SMALL = {
    "image.size": 24,
    "space.image.size.low": 16,
    "space.image.size.high": 32,
    "search.max_macs": 20e6,
    "space.schedule.decay": 1.0,
    "batch.per_epoch": 10,
}


def small_study(changes: dict[str, Any]) -> StudySpec:
    """The study with no priors and no default config, which the peers would lack."""
    spec, cleared = load_study("omniglot", SMALL | changes), {"prior": None, "spread": None}
    dimensions = {k: each.model_copy(update=cleared) for k, each in spec.space.dimensions.items()}
    space = spec.space.model_copy(update={"dimensions": dimensions})
    return spec.model_copy(update={"space": space, "baseline": None})
