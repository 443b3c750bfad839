"""The ladder of budgets: at each rung a trial goes on, or is pruned for good."""

from collections.abc import Iterable, Sequence

from hpo.search.trial import Trial
from hpo.study import Study
from oneshot.stopping import WORST_ERROR, Result


def share_kept(study: Study) -> float:
    return {"ladder": study.search.keep, "median": 0.5, "none": 1.0}[study.search.pruner]


def advance(study: Study, trial: Trial, result: Result, others: Iterable[Trial]) -> Trial:
    """`trial` after one more validation: still running, pruned or complete."""
    if result.epoch <= trial.epochs and result.stop is None:
        return trial  # a retry is going over ground that an earlier attempt reported
    curve = tuple(point for point in trial.curve if point[0] < result.epoch)
    trial = trial.but(curve=(*curve, (result.epoch, result.error)), cost=float(result.cost))
    if result.stop == "diverged":
        return trial.but(state="PRUNED", stop="diverged", error=WORST_ERROR)
    trial = trial.but(error=result.best_error)
    rivals = [each for each in others if each.state != "FAIL" and each.ordinal != trial.ordinal]
    # The default config is the yardstick and a finalist is being measured, so neither is cut.
    exempt = trial.ordinal == 0 or trial.rerun is not None or result.stop is not None
    for rung in range(len(trial.rungs), sum(epoch <= result.epoch for epoch in study.rungs)):
        trial = trial.but(rungs=(*trial.rungs, result.best_error))
        if not exempt and not climbs(study, rung, result.best_error, rivals):
            return trial.but(state="PRUNED", stop="pruned")
    return trial.but(state="COMPLETE", stop=result.stop) if result.stop else trial


def climbs(study: Study, rung: int, error: float, rivals: Sequence[Trial]) -> bool:
    """Whether `error` is among the best share of those seen at this rung."""
    keep = share_kept(study)
    met = [rival for rival in rivals if len(rival.rungs) > rung]
    due = keep * (len(met) + 1)
    if study.search.pruner == "ladder":
        # A sampler that is learning beats its own past more often than `keep`, which would make a
        # study's cost unpredictable. So places grow scarce over the quota, and end at one over.
        over = sum(len(rival.rungs) > rung + 1 or rival.stop != "pruned" for rival in met) - due
        if over >= 1:
            return False
        due *= 0.5 ** max(0.0, over)
    return sum(rival.rungs[rung] <= error for rival in met) < max(1.0, due)


def standing(study: Study, trial: Trial) -> float:
    """An order for finished trials, lower being better, that never mixes errors of different rungs.

    It is the error plus the number of rungs that the trial failed to pass.
    """
    if trial.broken or trial.error is None:
        return len(study.rungs) + 2 * WORST_ERROR
    unpassed = len(study.rungs) - len(trial.rungs) + 1 if trial.stop == "pruned" else 0
    return unpassed + trial.error


def ranked(study: Study, trials: Iterable[Trial]) -> list[Trial]:
    """The finished trials that have a score, best first."""
    scored = [trial for trial in trials if trial.finished and not trial.broken]
    return sorted(scored, key=lambda trial: (standing(study, trial), trial.ordinal))


def expected_epochs(study: Study) -> float:
    """The epochs that the average trial trains for."""
    ends = [*study.rungs, study.trial_epochs]
    lengths = (end - start for start, end in zip([0, *ends], ends, strict=False))
    return sum(length * share_kept(study) ** rung for rung, length in enumerate(lengths))
