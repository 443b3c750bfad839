"""Error against compute, for every method on every problem."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from benchmarks.figures import mean_and_margin
from benchmarks.search.peers import PEERS
from benchmarks.search.verdict import Record


def draw(results: Mapping[str, Mapping[str, Record]], path: Path) -> None:
    """A row for each problem: our search beside the peers, then beside itself less one part."""
    figure = Figure(figsize=(11, 3.8 * len(results)), layout="constrained")
    rows = figure.subplots(len(results), 2, squeeze=False, sharex="row")
    for (problem, records), row in zip(results.items(), rows, strict=True):
        for axes, peers in zip(row, (True, False), strict=True):
            for method, record in records.items():
                if method != "hpo" and (method in PEERS) != peers:
                    continue
                compute = record.compute.mean(0)
                means, margins = zip(*map(mean_and_margin, record.error.T), strict=True)
                style = {"color": "black", "linewidth": 2.2} if method == "hpo" else {}
                (line,) = axes.plot(compute, means, marker=".", label=method, **style)
                bounds = [(m - h, m + h) for m, h in zip(means, margins, strict=True)]
                low, high = zip(*bounds, strict=True)
                axes.fill_between(compute, low, high, color=line.get_color(), alpha=0.12, lw=0)
            axes.set(xscale="log", xlabel="Compute, in retrainings", ylabel="Retrained error")
            axes.set_title(f"{problem}: {'stock Optuna' if peers else 'parts changed'}")
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=100)
