"""Which scheduler a study has."""

from hpo.schedulers.base import Scheduler
from hpo.schedulers.halving import HalvingScheduler
from hpo.study.spec import StudySpec


def scheduler_for(spec: StudySpec) -> Scheduler:
    return HalvingScheduler(spec)
