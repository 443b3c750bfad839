"""A study's charts. They hold numbers and config keys only, never a user's text."""

import io
import itertools
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from hpo.reports.page import data_url
from hpo.search.agenda import Agenda
from hpo.search.ladder import ranked
from hpo.search.trial import Trial
from hpo.study import Study
from oneshot.shapes import macs_per_image

BLUE, ORANGE, GREY, RED = "#2563a8", "#d9730d", "#a9b2be", "#c23030"
SHOWN_IMPORTANCES = 12


def progress(agenda: Agenda) -> str:
    axes, trials = _axes("Compute (10¹² MACs × images)", "Validation error"), agenda.finished
    spent = list(itertools.accumulate(trial.cost / 1e12 for trial in trials))
    scored = [(x, t.error or 0.0) for x, t in zip(spent, trials, strict=True) if not t.broken]
    where, errors = zip(*scored, strict=True)
    axes.scatter(where, errors, s=10, color=GREY, label="a trial, where it stopped")
    axes.step(
        where,
        list(itertools.accumulate(errors, min)),
        where="post",
        color=BLUE,
        label="best so far",
    )
    if (winner := agenda.winner) and (interval := winner.error.ci95):
        total = spent[-1] + sum(rerun.cost for rerun in agenda.reruns if rerun.finished) / 1e12
        mean = winner.error.mean
        bars = [[mean - interval[0]], [interval[1] - mean]]
        axes.errorbar(total, mean, bars, fmt="D", color=RED, label="winner, on fresh seeds")
    axes.set_xlim(left=0)
    return _rates(axes)


def curves(agenda: Agenda) -> str:
    axes, winner = _axes("Epoch", "Validation error"), agenda.winner
    labelled = set()
    for trial in reversed(ranked(agenda.study, agenda.trials)):
        label, colour = ("pruned", GREY) if trial.state == "PRUNED" else ("complete", BLUE)
        if trial.ordinal == 0:
            label, colour = "default config", ORANGE
        if winner and trial.number == winner.number:
            label, colour = "winner", RED
        axes.plot(
            *zip(*trial.curve, strict=True),
            color=colour,
            linewidth=0.8 if colour == GREY else 1.5,
            marker="o",
            markersize=3.5,
            markevery=[len(trial.curve) - 1],
            label=None if label in labelled else label,
        )
        labelled.add(label)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return _rates(axes)


def importances(shares: Mapping[str, float]) -> str:
    axes = _axes("Share of importance", "")
    shown = list(shares.items())[:SHOWN_IMPORTANCES][::-1]
    axes.barh([key for key, _ in shown], [share for _, share in shown], color=BLUE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _picture(axes)


def cost(study: Study, trials: Sequence[Trial]) -> str:
    axes = _axes("Million MACs to embed an image", "Validation accuracy")
    ends: dict[int, list[tuple[float, float]]] = {}
    for trial in ranked(study, trials):
        macs = macs_per_image(study.trial_config(trial.params, 0))
        epochs = trial.epochs if trial.state == "PRUNED" else study.trial_epochs
        ends.setdefault(epochs, []).append((macs / 1e6, 1 - (trial.error or 0.0)))
    for epochs, points in sorted(ends.items()):
        x, y = zip(*points, strict=True)
        axes.scatter(x, y, s=16, label=f"after epoch {epochs}")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _rates(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(9, 3.6), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _rates(axes: Axes) -> str:
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y", color="#e3e7ec")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return _picture(axes)


def _picture(axes: Axes) -> str:
    file, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="svg")
    return data_url("svg+xml", file.getvalue())
