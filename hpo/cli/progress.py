"""A running study's progress: a live bar on a terminal, and a line for each trial in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from hpo.cli.output import errors, say
from hpo.reporting import words
from hpo.runtime.launcher.supervisor import NewlyEnded, Progress
from hpo.study.metric import Metric
from hpo.study.spec import StudySpec

QUIET_SECONDS = 30.0  # after which a log is told how the running trials stand


@contextmanager
def showing(spec: StudySpec) -> Iterator[Callable[[Progress], None]]:
    metric = spec.metric
    bar = bars.Progress(
        bars.BarColumn(bar_width=16),
        bars.TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        auto_refresh=False,
        disable=not errors.is_terminal,
    )
    task = bar.add_task("starting")
    ended, next_line = NewlyEnded(), 0.0
    announce = words.Plan(say)

    def watch(progress: Progress) -> None:
        nonlocal next_line
        if not progress.done:
            announce(progress.state, progress.spec)
        state, summary = progress.state, _summary(progress, metric)
        news = ended(state)
        if not errors.is_terminal:
            if not news and time.monotonic() >= next_line:
                news = [trial for trial in state.running() if trial.value is not None]
            for trial in news:
                say(f"{words.outcome(trial, spec)} | {summary}")
                next_line = time.monotonic() + QUIET_SECONDS
        else:
            for trial in news:
                if trial.stop not in ("pruned", "paused"):
                    say(words.outcome(trial, spec))
        done = state.tried
        if steps := [str(trial.step) for trial in state.running() if trial.step]:
            summary += f"; at {metric.step} {', '.join(steps[:4])}"
        total = None if state.unlimited else state.target
        bar.update(task, total=total, completed=done, description=summary, refresh=True)

    with bar:
        yield watch


def _summary(progress: Progress, metric: Metric) -> str:
    state = progress.state
    parts = [words.progress(state, metric)]
    if winner := state.winner:
        parts.append(f"best {metric.show(winner.value.mean)} (trial {winner.number})")
    if not progress.done:
        parts += words.remaining(state, progress.seconds_left)
    return ", ".join(parts)
