"""A running study's progress: a live bar on a terminal, and a line for each trial in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from hpo.cli.output import duration, errors, say
from hpo.reporting import words
from hpo.runtime.supervisor import NewlyEnded, Progress
from hpo.study.metric import Metric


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
    ended = NewlyEnded()

    def watch(progress: Progress) -> None:
        state, summary = progress.state, _summary(progress, metric)
        for trial in ended(state):
            if not errors.is_terminal:
                say(f"{words.outcome(trial, metric)} | {summary}")
            elif trial.stop != "pruned":
                say(words.outcome(trial, metric))
        done = len(state.finished)
        if steps := [str(trial.step) for trial in state.running() if trial.step]:
            summary += f"; at {metric.step} {', '.join(steps[:4])}"
        total = None if state.unlimited else state.target
        bar.update(task, total=total, completed=done, description=summary, refresh=True)

    with bar:
        yield watch


def _summary(progress: Progress, metric: Metric) -> str:
    state = progress.state
    parts = [words.progress(state, metric)]
    if state.search_over and not progress.done:
        parts.append("re-running finalists")
    if winner := state.winner:
        parts.append(f"best {metric.show(winner.value.mean)} (trial {winner.number})")
    if progress.seconds_left and not progress.done:
        parts.append(f"about {duration(progress.seconds_left)} left")
    return ", ".join(parts)
