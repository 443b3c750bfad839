"""A study's charts, as SVG. Text in them is never read as mathematics."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    PercentFormatter,
    StrMethodFormatter,
)
from numpy.typing import NDArray

from hpo.learners.base import Learner
from hpo.samplers.gp.effects import Effects
from hpo.study.front import front, undominated
from hpo.study.metric import Metric
from hpo.study.ranking import ranked
from hpo.study.space import Dimension, Range
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial

BLUE, ORANGE, GREY, RED, PURPLE = "#2563a8", "#d9730d", "#a9b2be", "#c23030", "#9c6ade"
NUMBERED, MOST_NUMBERED = 4, 10
INCHES = 4.6, 3.8  # small enough that its text can be read on a phone
WIDE = 50  # values that span a greater ratio are drawn on a log scale

plain_text = matplotlib.rc_context({"text.parse_math": False})


@plain_text
def progress(metric: Metric, state: StudyState) -> bytes | None:
    def cost(trial: Trial) -> float:
        return trial.cost if metric.cost else trial.seconds

    axes = _axes(f"Compute ({metric.cost or 'seconds'})")
    # Each counts where it last moved, since a paused trial may have gone on much later.
    trials = [trial for trial in state.trials if trial.state != "LOST"]
    trials.sort(key=lambda t: max(t.config_id + 1, t.configs_at_end, *t.configs_at_rung))
    spent = list(itertools.accumulate(map(cost, trials)))
    scored = [(x, t) for x, t in zip(spent, trials, strict=True) if _drawable(t.value)]
    where, values = [x for x, _ in scored], [trial.value or 0.0 for _, trial in scored]
    axes.scatter(where, values, s=10, color=GREY, label="a trial, where it stopped")
    if ended := [(x, trial) for x, trial in scored if trial.state == "COMPLETE" and trial.feasible]:
        where, values = [x for x, _ in ended], [trial.value or 0.0 for _, trial in ended]
        best = list(itertools.accumulate(values, min if metric.direction == "minimize" else max))
        line = [*where, spent[-1]], [*best, best[-1]]
        axes.step(*line, where="post", color=BLUE, label="best complete trial")
    ended.sort(key=lambda pair: metric.loss(pair[1].value or 0.0))
    _number(axes, metric, ended[:1])
    if (winner := state.winner) and (interval := winner.value.ci95):
        total = spent[-1] + sum(cost(rerun) for rerun in state.reruns if rerun.finished)
        mean = winner.value.mean
        bars = [[mean - interval[0]], [interval[1] - mean]]
        label = f"winner, trial {winner.number}, on fresh seeds"
        axes.errorbar(total, mean, bars, fmt="D", color=RED, label=label)
    axes.set_xlim(left=0)
    return _of_values(axes, metric) if scored else None


@plain_text
def curves(
    spec: StudySpec, state: StudyState, points: Mapping[int, Sequence[tuple[int, float]]]
) -> bytes | None:
    axes, winner = _axes(spec.metric.step.capitalize()), state.winner
    groups: dict[tuple[str, str], list[list[tuple[int, float]]]] = {}
    for trial in reversed(ranked(spec, state.trials)):
        kind = "complete", BLUE
        if trial.state != "COMPLETE":
            kind = ("pruned", GREY) if trial.finished else ("paused or running", PURPLE)
        if winner and spec.known and trial.config_id == winner.baseline_id:
            kind = winner.baseline_name, ORANGE
        if winner and trial.number == winner.number:
            kind = f"winner, trial {trial.number}", RED
        if curve := [each for each in points.get(trial.number, ()) if _drawable(each[1])]:
            groups.setdefault(kind, []).append(curve)
    for order, ((label, colour), lines) in enumerate(groups.items(), 2):
        width = 0.8 if colour in (GREY, PURPLE) else 1.5
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=width, zorder=order))
        x, y = zip(*(line[-1] for line in lines), strict=True)
        axes.scatter(x, y, s=12, color=colour, label=label, zorder=order)
    axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return _of_values(axes, spec.metric) if groups else None


@plain_text
def fronts(spec: StudySpec, state: StudyState) -> list[tuple[Metric, bytes]]:
    """The first objective against each other one."""
    best, charts = {trial.number for trial in front(spec, state.trials)}, []
    whole = [t for t in state.trials if t.state != "LOST" and t.others and t.values]
    whole = [trial for trial in whole if all(map(_drawable, trial.values))]
    ended = [trial for trial in whole if trial.state == "COMPLETE"]
    on_front = [trial for trial in ended if trial.number in best]
    kinds = (
        ("on the front", on_front, RED, "o"),
        ("complete", [t for t in ended if t.feasible and t.number not in best], BLUE, "."),
        ("infeasible", [t for t in ended if not t.feasible], GREY, "x"),
    )
    for index, metric in enumerate(spec.others if ended else ()):
        axes = _axes(f"{metric.name[:1].upper()}{metric.name[1:]} ({metric.better})")
        for label, trials, colour, marker in (each for each in kinds if each[1]):
            x, y = zip(*((trial.others[index], trial.value) for trial in trials), strict=True)
            axes.scatter(x, y, s=24, color=colour, marker=marker, label=label)
        points = sorted(((t.others[index], t) for t in on_front), key=lambda each: each[0])
        if points and not spec.others[1:]:
            x, y = zip(*((at, trial.value) for at, trial in points), strict=True)
            where: Any = "post" if metric.direction == "minimize" else "pre"
            axes.step(x, y, where=where, color=RED, linewidth=1, zorder=0)
        _number(axes, spec.metric, points[:: len(points) // MOST_NUMBERED + 1])
        if 0 < WIDE * axes.dataLim.xmin < axes.dataLim.xmax:
            _in_logs(axes, "x")
        if metric.whole:
            axes.xaxis.set_major_formatter(EngFormatter())
        charts.append((metric, _of_values(axes, spec.metric)))
    return charts


@plain_text
def effects(
    found: Effects, metric: Metric, dimensions: Mapping[str, Dimension]
) -> list[tuple[str, bytes]]:
    drawn = []
    for each in found.leading:
        axes, span = _axes(each.key), dimensions[each.key]
        x: Any = each.values if isinstance(span, Range) else list(map(str, each.values))
        style = "o-" if isinstance(span, Range) else "o"
        axes.errorbar(x, each.means, each.margins, fmt=style, color=BLUE, ms=3, lw=1)
        if isinstance(span, Range) and span.spacing == "log" and span.low > 0:
            _in_logs(axes, "x")
        drawn.append((each.key, _of_values(axes, metric)))
    return drawn


@plain_text
def sizes(learner: Learner, state: StudyState) -> bytes | None:
    spec, axes = learner.spec, _axes(learner.size_label)
    ends: dict[int, list[tuple[float, float | None]]] = {}
    sized = [(size, t) for t in ranked(spec, state.trials) if (size := learner.size(t.params))]
    for size, trial in sized:
        rung = max((each for each in spec.rungs if each <= trial.step), default=trial.step)
        step = spec.steps or 0 if trial.state == "COMPLETE" else rung
        ends.setdefault(step, []).append((size, trial.value))
    if not ends:
        return None
    for step, points in sorted(ends.items()):
        x, y = zip(*points, strict=True)
        axes.scatter(x, y, s=16, label=f"after {spec.metric.step} {step}")
    if best := trade_offs(spec.metric, sized):
        x, y = zip(*((size, trial.value) for size, trial in best), strict=True)
        axes.step(x, y, where="post", color=GREY, linewidth=1, zorder=0, label="best trade-offs")
    _number(axes, spec.metric, best or sized[:NUMBERED])
    _in_logs(axes, "x")
    wide = WIDE * axes.dataLim.xmin < axes.dataLim.xmax
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if wide else (1, 2, 3, 5)))
    return _of_values(axes, spec.metric)


def trade_offs(metric: Metric, sized: Sequence[tuple[float, Trial]]) -> list[tuple[float, Trial]]:
    """The complete trials that nothing cheaper or as cheap beats, the cheapest first."""
    ended = [(size, trial) for size, trial in sized if trial.state == "COMPLETE"]
    losses = np.array([(size, metric.loss(trial.value or 0.0)) for size, trial in ended])
    return [ended[index] for index in undominated(losses.reshape(-1, 2))]


@plain_text
def roc(false_accepts: NDArray[np.float64], true_accepts: NDArray[np.float64]) -> bytes:
    axes = _axes("False accepts: different pairs called the same")
    rates = np.geomspace(max(false_accepts[false_accepts > 0][0], 1e-4), 1, 300)
    axes.plot(rates, np.interp(rates, false_accepts, true_accepts), color=BLUE, label="this model")
    axes.plot(rates, rates, color=GREY, linestyle="--", label="guessing")
    axes.set(xscale="log", ylabel="True accepts", ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color="#e3e7ec")
    return _svg(axes)


def _number(axes: Axes, metric: Metric, points: Sequence[tuple[float, Trial]]) -> None:
    """Write the trials' numbers on the better side of their dots, where other dots are fewest."""
    for x, trial in points:
        place = (x, trial.value or 0.0), (0, -11 if metric.direction == "minimize" else 5)
        axes.annotate(str(trial.number), *place, textcoords="offset points", ha="center", size=8)
    axes.margins(y=0.08)


def _drawable(value: float | None) -> bool:
    """Whether an axis can hold it. Some objectives return the largest float as a penalty."""
    return value is not None and abs(value) < 1e200


def _axes(across: str) -> Axes:
    axes = Figure(figsize=INCHES, layout="constrained").subplots()
    axes.set(xlabel=across, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _in_logs(axes: Axes, name: str) -> None:
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())


def _of_values(axes: Axes, metric: Metric) -> bytes:
    axes.set_ylabel(metric.name[:1].upper() + metric.name[1:])
    if metric.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif 0 < WIDE * axes.dataLim.ymin < axes.dataLim.ymax:
        _in_logs(axes, "y")
    axes.grid(axis="y", color="#e3e7ec")
    return _svg(axes)


def _svg(axes: Axes) -> bytes:
    file, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    if axes.get_legend_handles_labels()[0]:
        figure.legend(
            frameon=False, loc="outside lower center", ncols=2, fontsize=9, columnspacing=1
        )
    figure.savefig(file, format="svg")
    return file.getvalue()
