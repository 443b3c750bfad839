"""The order of trials. Values from different rungs are never compared."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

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
    """The trials that have a value, best first. In format 1, only those that have finished."""
    scored = [
        t for t in trials if t.value is not None and (t.finished or (t.open and spec.rules > 1))
    ]
    keys = {trial.config_id: rank_key(spec, trial) for trial in scored}
    unfinished = [key for key in keys.values() if key[0]]
    for trial in scored:
        untrained = spec.space.stages and trial.state == "COMPLETE" and not trial.rungs
        if (trial.stop == "patience" or untrained) and spec.rules > 1:
            # It had stopped improving, so any trial that is better already comes before it.
            loss = keys[trial.config_id][1]
            behind = max((unpassed for unpassed, other in unfinished if other < loss), default=0)
            keys[trial.config_id] = behind, loss
    return sorted(scored, key=lambda trial: (keys[trial.config_id], trial.config_id))


def as_if_prunable(spec: StudySpec, baseline: Trial, trials: Sequence[Trial]) -> Trial:
    """The default config passes every rung unjudged. This is where it would have been stopped."""
    loss = spec.metric.loss
    for index, (rung, value) in enumerate(zip(spec.rungs, baseline.rungs, strict=False)):
        better = [loss(t.rungs[index]) < loss(value) for t in trials if len(t.rungs) > index]
        if rung in spec.pruning_rungs and sum(better) > spec.search.keep * len(better):
            return replace(baseline, state="PRUNED", rungs=baseline.rungs[: index + 1], value=value)
    return baseline
