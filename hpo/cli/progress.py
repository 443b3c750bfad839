"""A running study's progress: a live bar on a terminal, and a line for each trial in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from hpo.cli.output import count, duration, errors, say
from hpo.runtime.supervisor import Progress
from hpo.study.metric import Metric
from hpo.study.trial import Trial


@contextmanager
def showing(metric: Metric) -> Iterator[Callable[[Progress], None]]:
    bar = bars.Progress(
        bars.BarColumn(bar_width=16),
        bars.TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        auto_refresh=False,
        disable=not errors.is_terminal,
    )
    task = bar.add_task("starting")
    seen: set[tuple[bool, int]] | None = None

    def watch(progress: Progress) -> None:
        nonlocal seen
        state = progress.state
        rows = state.rows
        ended = {(t.rerun is None, t.number): t for t in rows if not t.open}
        summary = _summary(progress, metric)
        for key in sorted(ended.keys() - seen if seen is not None else []):
            trial = ended[key]
            if not errors.is_terminal:
                say(f"{_outcome(trial, metric)} | {summary}")
            elif trial.stop != "pruned":
                say(_outcome(trial, metric))
        seen = set(ended)
        done = len(state.finished)
        if steps := [str(trial.step) for trial in state.running()]:
            summary += f"; at {metric.step} {', '.join(steps[:4])}"
        bar.update(task, total=state.target, completed=done, description=summary, refresh=True)

    with bar:
        yield watch


def _summary(progress: Progress, metric: Metric) -> str:
    state = progress.state
    parts = [f"{len(state.finished)}/{state.target} trials"]
    if state.search_over and not progress.done:
        parts.append("re-running finalists")
    if winner := state.winner:
        parts.append(f"best {metric.show(winner.value.mean)} (trial {winner.number})")
    if progress.seconds_left and not progress.done:
        parts.append(f"about {duration(progress.seconds_left)} left")
    return ", ".join(parts)


def _outcome(trial: Trial, metric: Metric) -> str:
    name = f"trial {trial.number}" if trial.rerun is None else f"finalist run {trial.number}"
    if trial.state == "LOST":
        return f"{name} was lost and will be tried again: {trial.detail}"
    if trial.value is None:
        return f"{name} {trial.stop}" + (f": {trial.detail}" if trial.detail else "")
    verb = {"budget": "complete", "patience": "stopped by patience"}.get(trial.stop or "", "pruned")
    value = f"{metric.key} {metric.show(trial.value)}"
    return f"{name} {verb} after {count(trial.step, metric.step)}, {value}"
