"""The order of trials. Values from different rungs are never compared."""

from collections.abc import Iterable

from hpo.study.spec import StudySpec
from hpo.study.trial import Trial
from hpo.study.trials import Trials


def rank_key(spec: StudySpec, trial: Trial) -> tuple[int, float]:
    """The rungs that the trial has not passed, and then its value. Lower is better."""
    rungs = len(spec.rungs)
    if trial.value is None or not trial.feasible:
        return rungs + 2, 0.0
    unpassed = 0 if trial.state == "COMPLETE" else max(rungs - len(trial.rungs), 0) + 1
    return unpassed, spec.metric.loss(trial.value)


def leader(spec: StudySpec, trials: Trials) -> Trial | None:
    """The first of `ranked`. Under constraints it must have ended, or it may yet break one."""
    if not trials.extremes and any(trial.constraints for trial in trials):
        return None
    # Only the network's trials end by patience or in stages, which may put them behind others.
    return next(iter(ranked(spec, (spec.runs_user_code and trials.extremes) or trials)), None)


def baseline(spec: StudySpec, trials: Iterable[Trial]) -> Trial | None:
    """The best of the configs that are known without searching."""
    return next(iter(ranked(spec, filter(spec.is_known, trials))), None) if spec.known else None


def ranked(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The feasible trials that have a value, best first."""
    scored = [t for t in trials if t.value is not None and t.state != "LOST" and t.feasible]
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
