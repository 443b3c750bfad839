"""The order of trials. Values from different rungs are never compared."""

from collections.abc import Iterable

from hpo.study.spec import StudySpec
from hpo.study.trial import Trial


def rank_key(spec: StudySpec, trial: Trial) -> tuple[int, float]:
    """The rungs that the trial has not passed, and then its value. Lower is better."""
    rungs = len(spec.rungs)
    if trial.value is None:
        return rungs + 2, 0.0
    unpassed = 0 if trial.state == "COMPLETE" else max(rungs - len(trial.rungs), 0) + 1
    return unpassed, spec.metric.loss(trial.value)


def ranked(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The trials that have a value, best first."""
    scored = [trial for trial in trials if trial.value is not None and trial.state != "LOST"]
    keys = {trial.config_id: rank_key(spec, trial) for trial in scored}
    unfinished = [key for key in keys.values() if key[0]]
    for trial in scored:
        untrained = spec.space.stages and trial.state == "COMPLETE" and not trial.rungs
        if trial.stop == "patience" or untrained:
            # It had stopped improving, so any trial that is better already comes before it.
            loss = keys[trial.config_id][1]
            behind = max((unpassed for unpassed, other in unfinished if other < loss), default=0)
            keys[trial.config_id] = behind, loss
    return sorted(scored, key=lambda trial: (keys[trial.config_id], trial.config_id))
