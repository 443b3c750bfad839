"""Which scheduler a study has."""

from hpo.schedulers.base import Scheduler
from hpo.schedulers.halving import HalvingScheduler
from hpo.schedulers.pausing import PausingScheduler
from hpo.schedulers.staged import StagedScheduler
from hpo.study.spec import StudySpec


def scheduler_for(spec: StudySpec, worker: int = 0) -> Scheduler:
    if spec.space.stages:
        return StagedScheduler(spec, worker)
    return (PausingScheduler if spec.search.pruner == "pause" else HalvingScheduler)(spec, worker)
