"""The order of finished trials. Values from different rungs are never compared."""

from collections.abc import Iterable

from hpo.study.spec import StudySpec
from hpo.study.trial import Trial


def rank_key(spec: StudySpec, trial: Trial) -> tuple[int, float]:
    """The rungs that the trial failed to pass, and then its value. Lower is better."""
    if trial.value is None:
        return len(spec.rungs) + 2, 0.0
    unpassed = len(spec.rungs) - len(trial.rungs) + 1 if trial.stop == "pruned" else 0
    return unpassed, spec.metric.loss(trial.value)


def ranked(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The finished trials that have a value, best first."""
    scored = [trial for trial in trials if trial.finished and trial.value is not None]
    return sorted(scored, key=lambda trial: (rank_key(spec, trial), trial.config_id))
