"""Regret against compute, on the runs that every method has."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

from benchmarks.search.regret import Cell, Runs, paired


def draw(
    suites: Mapping[str, Mapping[Cell, Runs]],
    methods: Sequence[str],
    budgets: Sequence[float],
    path: Path,
) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (suite, cells) in zip(figure.subplots(1, len(suites)), suites.items(), strict=True):
        table = paired(cells[Cell(method, each)] for method in methods for each in budgets)
        means = table.mean(1).reshape(len(methods), -1)
        for index, (method, row) in enumerate(zip(methods, means, strict=True)):
            colour, width = (colormaps["tab20"](index - 1), 1.2) if index else ("black", 2.6)
            axes.plot(budgets, row, marker=".", label=method, color=colour, linewidth=width)
        axes.set(xscale="log", xlabel="Full trainings", ylabel="Regret", ylim=(0, None))
        axes.set_title(f"{suite}, {table.shape[1]} runs")
        axes.set_xticks(budgets, list(map(str, budgets)))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=100)
