"""How trials stand among the others, by their values alone. No model is asked."""

import bisect

from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial


def places(spec: StudySpec, state: StudyState) -> dict[int, float]:
    """By paused config: the share of those at its last rung that did better, or as well sooner."""

    def key(trial: Trial, index: int) -> tuple[float, int]:
        return spec.metric.loss(trial.rungs[index]), trial.config_id

    sound = [trial for trial in state.trials if trial.state not in ("LOST", "FAILED")]
    last = {trial.config_id: len(trial.rungs) - 1 for trial in state.paused}
    rungs = {i: sorted(key(t, i) for t in sound if len(t.rungs) > i) for i in set(last.values())}
    return {
        trial.config_id: bisect.bisect_left(rungs[index], key(trial, index)) / len(rungs[index])
        for trial in state.paused
        for index in [last[trial.config_id]]
    }


def passes_rung(spec: StudySpec, state: StudyState, trial: Trial, share: float) -> bool:
    """Whether `trial` is within the best `share` so far, at the highest rung that it reached."""
    index, loss = len(trial.rungs) - 1, spec.metric.loss
    others = (t for t in state.trials if t.state != "LOST" and t.config_id != trial.config_id)
    ahead = [loss(t.rungs[index]) <= loss(trial.rungs[index]) for t in others if t.rungs[index:]]
    return sum(ahead) < max(1.0, share * (len(ahead) + 1))


def must_finish(spec: StudySpec, state: StudyState) -> set[int]:
    """The paused configs that go on whatever they cost: the known ones, the leader of any rung, and
    any that is good enough already to be a finalist."""
    rivals = [t for t in state.trials if t.open or t.state == "COMPLETE"]
    rivals = [t for t in rivals if t.best is not None and not spec.is_known(t)]
    rivals.sort(key=lambda trial: (spec.metric.loss(trial.best or 0.0), -trial.step))
    ahead = {trial.config_id for trial in rivals[: max(spec.search.finalists, 1)]}
    place = places(spec, state)
    return {
        trial.config_id
        for trial in state.paused
        if spec.is_known(trial) or not place[trial.config_id] or trial.config_id in ahead
    }


def evicted(spec: StudySpec, state: StudyState) -> list[Trial]:
    """The paused trials beyond the limit on checkpoints: those lowest placed, and cheap to redo."""
    if len(state.paused) <= spec.search.checkpoints:
        return []
    place = places(spec, state)

    def order(trial: Trial) -> float:
        return -1 if spec.is_known(trial) else place[trial.config_id] / max(trial.step, 1) ** 2

    return sorted(state.paused, key=order)[spec.search.checkpoints :]
