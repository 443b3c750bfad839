"""A running study's progress: a live bar on a terminal, and a line for each trial in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from hpo.cli.output import count, duration, errors, say
from hpo.search.trial import Trial
from hpo.workers.supervisor import Progress


@contextmanager
def showing() -> Iterator[Callable[[Progress], None]]:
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
        agenda = progress.agenda
        rows = [*agenda.trials, *agenda.reruns]
        ended = {(t.rerun is None, t.number): t for t in rows if not t.open}
        summary = _summary(progress)
        for key in sorted(ended.keys() - seen if seen is not None else []):
            trial = ended[key]
            if not errors.is_terminal:
                say(f"{_outcome(trial)} | {summary}")
            elif trial.stop != "pruned":
                say(_outcome(trial))
        seen = set(ended)
        done = len(agenda.finished)
        if epochs := [str(trial.epochs) for trial in rows if trial.state == "RUNNING"]:
            summary += f"; at epoch {', '.join(epochs[:4])}"
        bar.update(task, total=agenda.target, completed=done, description=summary, refresh=True)

    with bar:
        yield watch


def _summary(progress: Progress) -> str:
    agenda = progress.agenda
    parts = [f"{len(agenda.finished)}/{agenda.target} trials"]
    if agenda.search_over and not agenda.done:
        parts.append("re-running finalists")
    if winner := agenda.winner:
        parts.append(f"best {winner.error.mean:.2%} (trial {winner.number})")
    if progress.seconds_left and not agenda.done:
        parts.append(f"about {duration(progress.seconds_left)} left")
    return ", ".join(parts)


def _outcome(trial: Trial) -> str:
    name = f"trial {trial.number}" if trial.rerun is None else f"finalist run {trial.number}"
    if trial.state == "FAIL":
        return f"{name} was lost and will be tried again: {trial.detail}"
    if trial.broken:
        return f"{name} {trial.stop}" + (f": {trial.detail}" if trial.detail else "")
    verb = {"budget": "complete", "patience": "stopped by patience"}.get(trial.stop or "", "pruned")
    return f"{name} {verb} after {count(trial.epochs, 'epoch')}, error {trial.error:.2%}"
