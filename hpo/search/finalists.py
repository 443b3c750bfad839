"""Who won. The best of many noisy trials is partly lucky, so the best few and the default config
are trained again on fresh seeds, and only those runs decide."""

import math
import statistics
from collections.abc import Sequence

from pydantic import BaseModel

from hpo.search.ladder import ranked
from hpo.search.trial import Trial, derive_seed
from hpo.space import Params
from hpo.study import Study

# Student's t for a 95% interval, by degrees of freedom; between entries the larger value holds.
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 8: 2.306, 12: 2.179, 20: 2.086}


class Estimate(BaseModel):
    mean: float
    ci95: tuple[float, float] | None = None

    def __str__(self) -> str:
        interval = f" (95% interval {self.ci95[0]:.2%} to {self.ci95[1]:.2%})" if self.ci95 else ""
        return f"{self.mean:.2%}{interval}"


class Winner(BaseModel):
    number: int
    ordinal: int
    params: Params
    confirmed: bool
    error: Estimate
    default_error: Estimate | None
    gain: Estimate | None = None
    """The default's error less the winner's."""

    def sentence(self) -> str:
        """The one line by which every command, and the dashboard's note, names the winner."""
        which = f"trial {self.number}" + (" (the default config)" if self.ordinal == 0 else "")
        line = f"Winner: {which}, validation error {self.error}"
        if self.ordinal != 0 and self.default_error:
            line += f"; the default config has {self.default_error}"
        if not self.confirmed:
            return f"{line}. Unconfirmed: the finalists have not been re-run on fresh seeds."
        if self.ordinal == 0:
            return f"{line}, on fresh seeds. The search found nothing better."
        if self.gain and self.gain.ci95 and self.gain.ci95[0] <= 0:
            return f"{line}, on fresh seeds. The gain is within the noise."
        return f"{line}, on fresh seeds."


def finalists(study: Study, trials: Sequence[Trial]) -> list[Trial]:
    """The default config, if it trained, and the best few others."""
    order = ranked(study, trials) if study.search.finalists else []
    others = [trial for trial in order if trial.ordinal != 0]
    best = others[: study.search.finalists]
    # The ladder's quota may have turned away the best that the last rung ever saw.
    climbers = [trial for trial in others if trial.rungs and len(trial.rungs) == len(study.rungs)]
    record = min(climbers, key=lambda trial: trial.rungs[-1], default=None)
    if len(best) > 1 and record and record.stop == "pruned" and record not in best:
        best[-1] = record
    return [trial for trial in order if trial.ordinal == 0] + best


def missing_reruns(study: Study, chosen: Sequence[Trial], reruns: Sequence[Trial]) -> list[Trial]:
    """The re-runs of `chosen` that nobody has begun. All finalists meet the same fresh seeds."""
    begun = {(rerun.ordinal, rerun.rerun) for rerun in reruns}
    return [
        Trial(
            ordinal=trial.ordinal,
            rerun=index,
            params=trial.params,
            seed=derive_seed(study.search.seed, "rerun", index),
        )
        for index in range(study.search.reruns)
        for trial in chosen
        if (trial.ordinal, index) not in begun
    ]


def choose_winner(
    study: Study, trials: Sequence[Trial], reruns: Sequence[Trial], search_over: bool
) -> Winner | None:
    order = ranked(study, trials)
    if not order:
        return None
    chosen = finalists(study, trials)
    errors = {
        trial.ordinal: [r.error or 0.0 for r in reruns if r.finished and r.ordinal == trial.ordinal]
        for trial in chosen
    }
    if search_over and chosen and all(len(e) >= study.search.reruns for e in errors.values()):
        return _confirmed(chosen, errors)
    default = next((Estimate(mean=t.error or 0.0) for t in order if t.ordinal == 0), None)
    return _winner(order[0], False, Estimate(mean=order[0].error or 0.0), default)


def _confirmed(chosen: Sequence[Trial], errors: dict[int, list[float]]) -> Winner:
    means = {ordinal: statistics.fmean(values) for ordinal, values in errors.items()}
    best = min(chosen, key=lambda trial: means[trial.ordinal])
    # Two or three seeds say little about one config's noise, so the finalists pool theirs.
    steady = [values for values in errors.values() if max(values) < 1] or list(errors.values())
    seeds = len(steady[0])
    freedom = max(known for known in _T if known <= len(steady) * (seeds - 1))
    half = _T[freedom] * math.sqrt(statistics.fmean(map(statistics.variance, steady)) / seeds)

    def error(ordinal: int) -> Estimate:
        mean = means[ordinal]
        return Estimate(mean=mean, ci95=(max(0.0, mean - half), min(1.0, mean + half)))

    winner = _winner(best, True, error(best.ordinal), error(0) if 0 in means else None)
    if best.ordinal != 0 and 0 in means:
        gain, wide = means[0] - means[best.ordinal], half * math.sqrt(2)
        winner.gain = Estimate(mean=gain, ci95=(gain - wide, gain + wide))
    return winner


def _winner(trial: Trial, confirmed: bool, error: Estimate, default: Estimate | None) -> Winner:
    return Winner(
        number=trial.number,
        ordinal=trial.ordinal,
        params=trial.params,
        confirmed=confirmed,
        error=error,
        default_error=default,
    )
