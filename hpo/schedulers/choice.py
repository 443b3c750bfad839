"""Which scheduler a study has."""

from hpo.schedulers.base import Scheduler
from hpo.schedulers.halving import HalvingScheduler
from hpo.schedulers.pausing import PausingScheduler
from hpo.study.spec import StudySpec


def scheduler_for(spec: StudySpec, worker: int = 0) -> Scheduler:
    return (PausingScheduler if spec.search.pruner == "pause" else HalvingScheduler)(spec, worker)
