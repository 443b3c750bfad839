"""Why the winner won, in the words that every command, the report and the dashboard use."""

import statistics

from hpo.study.front import eligible, nearest_to_feasible
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial
from hpo.study.winner import KNOWN

SHOWN = 6


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"


def no_winner(state: StudyState) -> str:
    """Why there is none."""
    if not (nearest := nearest_to_feasible(state.trials)):
        return "There is no winner yet."
    broken = (f"{key} by {value:.6g}" for key, value in nearest.constraints.items() if value > 0)
    return (
        "There is no winner: no trial has both run to its end and met its constraints. "
        f"The nearest miss is trial {nearest.number}, which is over {' and '.join(broken)}."
    )


def why(spec: StudySpec, state: StudyState) -> str:
    """The runs that chose the winner, in a sentence or two. Empty unless fresh seeds did."""
    winner, metric = state.winner, spec.metric
    if winner is None or not winner.confirmed:
        return ""
    trials = {trial.config_id: trial for trial in state.trials if trial.state != "LOST"}
    runs: dict[int, list[Trial]] = {}
    for rerun in (each for each in state.reruns if each.finished):
        runs.setdefault(rerun.config_id, []).append(rerun)
    values = {key: [r.value for r in each if r.value is not None] for key, each in runs.items()}

    def order(key: int) -> tuple[bool, bool, float]:
        mean = metric.loss(statistics.fmean(values[key] or [0]))
        return key != winner.config_id, not values[key], mean

    def result(key: int) -> str:
        name = f"trial {trials[key].number}"
        name += f" ({KNOWN[key].removesuffix(' config')})" if spec.is_known(trials[key]) else ""
        failures, count = len(runs[key]) - len(values[key]), len(values[key])
        mean = metric.show(statistics.fmean(values[key] or [0]))
        parts = [f"had {mean} in {_runs(count)}"] if count else []
        parts += [f"failed in {_runs(failures)}"] if failures else []
        return f"{name} {' and '.join(parts)}"

    listed = sorted(runs, key=order)[:SHOWN]
    text = f"On fresh seeds, {'; '.join(map(result, listed))}."
    if winner.is_baseline(spec) and any(order(k)[1:] < order(listed[0])[1:] for k in listed):
        least = f" plus {metric.show(spec.search.min_delta)}" if spec.search.min_delta else ""
        text += f" A lead that is within the noise{least} does not unseat the baseline."
    best = min(eligible(state.trials), key=lambda t: metric.loss(t.value or 0.0), default=None)
    if best is None or best.number == winner.number:
        return text
    return (
        f"{text} Trial {best.number} had the best single run in the search "
        f"({metric.show(best.value or 0.0)}), so plain Optuna calls it the best trial, "
        "but only fresh seeds choose the winner."
    )
