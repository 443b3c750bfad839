"""A study's progress and a trial's outcome, as the command line and the log say them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `hpo --help` imports this, and should not wait for Optuna
    from hpo.study.metric import Metric
    from hpo.study.spec import StudySpec
    from hpo.study.state import StudyState
    from hpo.study.trial import Trial


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress(state: "StudyState", metric: "Metric") -> str:
    done, steps = state.tried, state.spent
    trials = f"{done:,} of {count(state.target, 'trial')}"
    trials = count(done, "trial") if state.unlimited else trials
    if not state.budget:
        return trials
    return f"{trials} and {steps:,} of {count(state.budget, metric.step)}"


def remaining(state: "StudyState", seconds: float | None) -> list[str]:
    """What a running study is at, if that is no longer trying new configs, and for how long."""
    parts = ["re-running finalists"] if state.search_over else []
    if not parts and state.begun >= state.target and state.paused:
        parts.append("finishing the best")
    return parts + ([f"about {duration(seconds)} left"] if seconds else [])


def opening(state: "StudyState", spec: "StudySpec") -> str:
    """How a launch finds its study."""
    return f"{progress(state, spec.metric)} done, {aims(spec)}"


def aims(spec: "StudySpec") -> str:
    return " and ".join(f"{m.direction.replace('ize', 'ising')} the {m.name}" for m in spec.metrics)


class Plan:
    """Says, once, what a limit in trials alone will buy, as soon as a trial's length is known."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say, self.said = say, False

    def __call__(self, state: "StudyState", spec: "StudySpec") -> None:
        from hpo.schedulers.budget import Budget

        pausing = spec.search.pruner == "pause" and not spec.space.stages
        if self.said or not pausing or not spec.steps or state.unlimited:
            return
        budget, whole = Budget.of(spec, state), state.target * spec.steps
        if budget.by_trials and spec.pruning_rungs and budget.total < whole:
            self.said = True
            self.say(
                f"Trials that fall behind are stopped: the plan is about {budget.total:,.0f} of "
                f"the {count(whole, spec.metric.step)} that all would take. To spend more, give a "
                'larger --budget if trials save checkpoints, or set search.pruner = "none" to '
                "stop none."
            )


def outcome(trial: "Trial", spec: "StudySpec") -> str:
    from hpo.study.metric import shown

    name = f"trial {trial.number}" if trial.rerun is None else f"finalist run {trial.number}"
    if trial.state == "LOST":
        return f"{name} was lost and will be tried again: {trial.detail}"
    if trial.failed:
        return f"{name} failed: {trial.detail or f'it {trial.stop}'}"
    verbs = {"budget": "complete", "patience": "stopped by patience", "paused": "paused"}
    verb = "running" if trial.state == "RUNNING" else verbs.get(trial.stop or "", "pruned")
    steps = count(trial.steps_taken - trial.redone, spec.metric.step)
    after = "" if trial.first_step is None else f" after {steps}"
    value = "" if trial.value is None else f", {shown(spec.metrics, trial.values)}"
    return f"{name} {verb}{after}{value}{'' if trial.feasible else ', infeasible'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
