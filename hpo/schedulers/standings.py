"""How trials stand among the others, by their values alone. No model is asked."""

import numpy as np
from numpy.typing import NDArray

from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial


def _ahead(
    spec: StudySpec, rivals: list[Trial], trials: list[Trial], rung: int, objectives: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """`[trial, rival]`: whether the rival was no worse at that rung on any of the first so many
    objectives, and whether it was better on one. What either has not reported is level."""

    def losses(trial: Trial) -> list[float]:
        others = next(iter(trial.others_at_rungs[rung:]), ()) or [np.nan] * len(spec.others)
        pairs = zip(spec.metrics, (trial.rungs[rung], *others), strict=True)
        return [metric.loss(value) for metric, value in pairs][:objectives]

    theirs = np.array(list(map(losses, rivals))).reshape(-1, objectives)
    own = np.array(list(map(losses, trials)))[:, None]
    return ~np.asarray((theirs > own).any(2)), np.asarray((theirs < own).any(2))


def _rivals(state: StudyState, rung: int) -> list[Trial]:
    return [t for t in state.trials if len(t.rungs) > rung and t.state != "LOST" and t.feasible]


def places(spec: StudySpec, state: StudyState, objectives: int | None = None) -> dict[int, float]:
    """By paused config: the share of those at its last rung that did better, or as well sooner."""
    found: dict[int, float] = {}
    for rung in {len(trial.rungs) - 1 for trial in state.paused}:
        rivals = [trial for trial in _rivals(state, rung) if not trial.failed]
        trials = [trial for trial in state.paused if len(trial.rungs) - 1 == rung]
        level, better = _ahead(spec, rivals, trials, rung, objectives or len(spec.metrics))
        ids = [trial.config_id for trial in trials]
        sooner = np.array([rival.config_id for rival in rivals]) < np.array(ids)[:, None]
        shares = (level & (better | sooner)).sum(1) / max(len(rivals), 1)
        found |= dict(zip(ids, shares.tolist(), strict=True))
    return found


def passes_rung(spec: StudySpec, state: StudyState, trial: Trial, share: float) -> bool:
    """Whether `trial` is within the best `share` so far, at the highest rung that it reached."""
    rung, objectives = len(trial.rungs) - 1, len(spec.metrics)
    rivals = [each for each in _rivals(state, rung) if each.config_id != trial.config_id]
    ahead = _ahead(spec, rivals, [trial], rung, objectives)[0].sum()
    # Few trials are ahead on every objective at once.
    return bool(ahead < max(1.0, share**objectives * (len(rivals) + 1)))


def must_finish(spec: StudySpec, state: StudyState) -> set[int]:
    """The paused configs that go on whatever they cost: the known ones, the leader of any rung, and
    any that is good enough already to be a finalist."""
    rivals = [t for t in state.trials if t.feasible and (t.open or t.state == "COMPLETE")]
    rivals = [t for t in rivals if t.best is not None and not spec.is_known(t)]
    rivals.sort(key=lambda trial: (spec.metric.loss(trial.best or 0.0), -trial.step))
    ahead = {trial.config_id for trial in rivals[: max(spec.search.finalists, 1)]}
    place = places(spec, state, objectives=1)
    return {
        trial.config_id
        for trial in state.paused
        if spec.is_known(trial) or not place[trial.config_id] or trial.config_id in ahead
    }


def evicted(spec: StudySpec, state: StudyState, kept: int) -> list[Trial]:
    """The paused trials beyond the first `kept`: those lowest placed, and cheap to redo."""
    if len(state.paused) <= kept:
        return []
    place = places(spec, state)

    def order(trial: Trial) -> float:
        return -1 if spec.is_known(trial) else place[trial.config_id] / max(trial.step, 1) ** 2

    return sorted(state.paused, key=order)[kept:]
