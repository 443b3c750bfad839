"""Steering a stored study: queueing a config, and changing ranges in place."""

from hpo.errors import InputError
from hpo.learners.base import Learner
from hpo.runtime.coordinator import Coordinator
from hpo.samplers.prior import Prior
from hpo.storage.study_storage import StudyStorage
from hpo.study.space import Params, Range
from hpo.study.steering import changed_range, completed, matching_keys, queued_params


def enqueue(storage: StudyStorage, learner: Learner, given: Params) -> tuple[int, Params]:
    """The trial's number and config. Keys that are left out keep the winner's values so far."""
    coordinator = Coordinator(storage)
    spec, winner = storage.spec, coordinator.state.winner
    best = winner.params if winner else spec.baseline
    wanted, dimensions = queued_params(spec, given), spec.space.dimensions
    if best is None:
        return coordinator.enqueue(wanted), wanted
    rest = {key: each.nearest(best[key]) for key, each in dimensions.items() if key in best}
    if spec.space.open:  # where a range may depend on what was asked for
        return coordinator.enqueue(wanted, rest), rest | wanted
    wanted = completed(spec, wanted, Prior(spec).mode | rest, learner.is_feasible)
    return coordinator.enqueue(wanted), wanted


def checked_range(
    storage: StudyStorage, learner: Learner, key: str, low: float | None, high: float | None
) -> Range:
    span = changed_range(storage.spec, key, low, high)
    learner.check_range(key, span)
    return span


def change_ranges(
    storage: StudyStorage, learner: Learner, pattern: str, low: float | None, high: float | None
) -> dict[str, Range]:
    if low is None and high is None:
        raise InputError("Nothing would change: give --low, --high or both.")
    keys = matching_keys(storage.spec, pattern)
    ranges = {key: checked_range(storage, learner, key, low, high) for key in keys}
    Coordinator(storage).change_ranges(ranges)
    return ranges
