"""Which scheduler a study has."""

from hpo.samplers.base import Known
from hpo.schedulers.base import Scheduler
from hpo.schedulers.halving import HalvingScheduler
from hpo.schedulers.pausing import PausingScheduler
from hpo.schedulers.staged import StagedScheduler
from hpo.study.spec import StudySpec


def scheduler_for(spec: StudySpec, worker: int = 0, known: Known | None = None) -> Scheduler:
    kind = PausingScheduler if spec.search.pruner == "pause" else HalvingScheduler
    return (StagedScheduler if spec.space.stages else kind)(spec, worker, known)
