"""Who won. The best of many noisy trials is partly lucky, so the best few and the default config
are trained again on fresh seeds, and only those runs decide."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hpo.study.ranking import ranked
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed
from hpo.study.winner import Estimate, Winner


def finalists(spec: StudySpec, trials: Iterable[Trial]) -> list[Trial]:
    """The default config, if it trained, and the best few others."""
    order = ranked(spec, trials) if spec.search.finalists else []
    others = [trial for trial in order if not spec.is_baseline(trial)]
    best = others[: spec.search.finalists]
    # The ladder's quota may have turned away the best that the last rung ever saw.
    climbers = [trial for trial in others if trial.rungs and len(trial.rungs) == len(spec.rungs)]
    record = min(climbers, key=lambda trial: spec.metric.loss(trial.rungs[-1]), default=None)
    if (
        spec.search.pruner != "halving"
        and len(best) > 1
        and record
        and record.stop == "pruned"
        and record not in best
    ):
        best[-1] = record
    return [*filter(spec.is_baseline, order), *best]


def missing_reruns(
    spec: StudySpec, chosen: Sequence[Trial], reruns: Sequence[Trial]
) -> list[Trial]:
    """The re-runs of `chosen` that nobody has begun. All finalists meet the same fresh seeds."""
    begun = {(rerun.config_id, rerun.rerun) for rerun in reruns}
    return [
        Trial(
            config_id=trial.config_id,
            rerun=index,
            params=trial.params,
            seed=derive_seed(spec.search.seed, "rerun", index),
        )
        for index in range(spec.search.reruns)
        for trial in chosen
        if (trial.config_id, index) not in begun
    ]


def choose_winner(spec: StudySpec, state: StudyState) -> Winner | None:
    order = ranked(spec, state.trials)
    if not order:
        return None
    chosen = finalists(spec, order) if state.search_over else []
    runs = [[r for r in state.reruns if r.finished and r.config_id == t.config_id] for t in chosen]
    if all(len(each) >= spec.search.reruns for each in runs):
        # A config that failed on a fresh seed is no candidate.
        values = [[run.value for run in each if run.value is not None] for each in runs]
        sound = [(t, v) for t, v, r in zip(chosen, values, runs, strict=True) if len(v) == len(r)]
        if sound:
            return _confirmed(spec, sound)
    return _winner(spec, [(trial, Estimate(trial.value or 0.0)) for trial in order], False)


def _confirmed(spec: StudySpec, results: Sequence[tuple[Trial, list[float]]]) -> Winner:
    from scipy.special import stdtrit  # slow to import, and needed only at a study's end

    # Two or three seeds say little about one config's noise, so the finalists pool theirs.
    seeds = len(results[0][1])
    variance = statistics.fmean(statistics.variance(values) for _, values in results)
    half = float(stdtrit(len(results) * (seeds - 1), 0.975)) * math.sqrt(variance / seeds)
    low, high = spec.metric.bounds or (-math.inf, math.inf)
    estimates = [
        (trial, Estimate(mean, (max(low, mean - half), min(high, mean + half))))
        for trial, values in results
        for mean in [statistics.fmean(values)]
    ]
    estimates.sort(key=lambda pair: spec.metric.loss(pair[1].mean))
    winner = _winner(spec, estimates, True)
    if winner.baseline is None or winner.config_id == 0:
        return winner
    gain, wide = spec.metric.loss(winner.baseline.mean - winner.value.mean), half * math.sqrt(2)
    return replace(winner, gain=Estimate(gain, (gain - wide, gain + wide)))


def _winner(spec: StudySpec, order: Sequence[tuple[Trial, Estimate]], confirmed: bool) -> Winner:
    best, value = order[0]
    baseline = next((estimate for trial, estimate in order if spec.is_baseline(trial)), None)
    return Winner(best.number, best.config_id, best.params, confirmed, value, baseline)
