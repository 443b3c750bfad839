"""The order of finished trials. Values from different rungs are never compared."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hpo.study.spec import StudySpec
from hpo.study.trial import Trial


def rank_key(spec: StudySpec, trial: Trial) -> tuple[int, float]:
    """The rungs that the trial failed to pass, and then its value. Lower is better."""
    if trial.value is None:
        return len(spec.rungs) + 2, 0.0
    unpassed = max(len(spec.rungs) - len(trial.rungs), 0) + 1 if trial.stop == "pruned" else 0
    return unpassed, spec.metric.loss(trial.value)


def ranked(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The finished trials that have a value, best first."""
    scored = [trial for trial in trials if trial.finished and trial.value is not None]
    return sorted(scored, key=lambda trial: (rank_key(spec, trial), trial.config_id))


def as_if_prunable(spec: StudySpec, baseline: Trial, trials: Sequence[Trial]) -> Trial:
    """The default config passes every rung unjudged. This is where it would have been stopped."""
    loss = spec.metric.loss
    for index, (rung, value) in enumerate(zip(spec.rungs, baseline.rungs, strict=False)):
        better = [loss(t.rungs[index]) < loss(value) for t in trials if len(t.rungs) > index]
        if rung in spec.pruning_rungs and sum(better) > spec.search.keep * len(better):
            return replace(baseline, stop="pruned", rungs=baseline.rungs[: index + 1], value=value)
    return baseline
